"""The pool of actors that plays the devices, a shard of users per call."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import RayTaskError
from ray.util import ActorPool

from decocdr_ray.backend import T
from decocdr_ray.distributed.resources import cluster_cpus, cpu_share, use_one_thread
from decocdr_ray.errors import DecocdrError
from decocdr_ray.simulation import Simulator


class DeviceActor:
    def __init__(self, simulator: Simulator) -> None:
        use_one_thread()
        self._simulator = simulator

    def run(self, call: Callable[[Simulator], T]) -> T:
        return call(self._simulator)


def map_on_fleet(
    simulator: Simulator, calls: Sequence[Callable[[Simulator], T]], actors: int | None
) -> Iterator[T]:
    count = max(1, min(actors or cluster_cpus(), len(calls)))
    # Retrying is safe: device state is in the run folder, and a round played twice is played once.
    actor_class = ray.remote(DeviceActor).options(
        num_cpus=cpu_share(count), max_restarts=2, max_task_retries=2
    )
    fleet: list[Any] = [actor_class.remote(simulator) for _ in range(count)]
    try:
        yield from ActorPool(fleet).map_unordered(lambda a, call: a.run.remote(call), list(calls))
    except RayTaskError as error:
        if isinstance(error.cause, DecocdrError):
            raise error.cause from None
        raise
    finally:
        for actor in fleet:
            ray.kill(actor)
