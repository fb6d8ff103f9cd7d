"""A pool of actors that each hold the same state: they play the devices, a shard per call."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from decocdr_ray.distributed.resources import (
    autoscales,
    cluster_cpus,
    cpu_share,
    use_given_gpu,
    use_one_thread,
)
from decocdr_ray.errors import DecocdrError

S = TypeVar("S")
T = TypeVar("T")
_ATTEMPTS = 4
_log = logging.getLogger("ray.decocdr")  # goes where Ray's output goes


class DeviceActor:
    def start(self, state: Any) -> None:
        use_one_thread()
        use_given_gpu()
        self._state = state

    def run(self, call: Callable[[Any], T]) -> T:
        return call(self._state)


class Fleet(Generic[S]):
    """A call goes only to an actor that has started, and to another if that one is lost.

    Ray's own retries would leave it with an actor that waits for CPUs, which may never come back.
    So calls must bear being made twice, as a round does: played twice, it is played once.
    """

    def __init__(
        self, state: S, actors: int, cpus: float | None = None, gpus: Sequence[float] = ()
    ) -> None:
        """The first actors get the shares in `gpus`. One that replaces another gets none."""
        self._state, self._cpus = ray.put(state), cpus or cpu_share(actors)
        self._class: Any = ray.remote(DeviceActor)
        self._idle: list[Any] = []
        self._awaited: dict[ray.ObjectRef, tuple[Any, int | None]] = {}  # None: it is starting
        for number in range(actors):
            self._add_actor(self._cpus, gpus[number] if number < len(gpus) else 0)

    def map(self, calls: Sequence[Callable[[S], T]]) -> Iterator[T]:
        """The calls' results, in any order. After an error, only `close` is left."""
        waiting, losses = deque(range(len(calls))), Counter[int | None]()
        while waiting or self._is_busy():
            while waiting and self._idle:
                actor, number = self._idle.pop(), waiting.popleft()
                self._awaited[actor.run.remote(calls[number])] = actor, number
            (answer,), _ = ray.wait(list(self._awaited))
            actor, call = self._awaited.pop(answer)
            self._idle.append(actor)
            try:
                result = ray.get(answer)
            except RayTaskError as error:
                if isinstance(error.cause, DecocdrError):
                    raise error.cause from None
                raise
            except (RayActorError, OutOfMemoryError) as error:
                ray.kill(self._idle.pop())
                losses[call] += 1
                # One node takes many starting actors with it, but a call only one at a time.
                if losses[call] >= _ATTEMPTS * (len(self._awaited) + 1 if call is None else 1):
                    raise
                _log.warning("An actor is replaced, after: %s", error)
                waiting.extend([] if call is None else [call])
                self._add_actor(self._cpus if self._idle or self._is_busy() else cpu_share(1))
            else:
                if call is not None:
                    yield result

    def close(self) -> None:
        for actor in [*self._idle, *(actor for actor, _ in self._awaited.values())]:
            ray.kill(actor)

    def _is_busy(self) -> bool:
        return any(call is not None for _, call in self._awaited.values())

    def _add_actor(self, cpus: float, gpus: float = 0) -> None:
        # With a GPU it asks for no CPU, which other actors may have taken on that node.
        options = {"num_cpus": 0 if gpus else cpus, "num_gpus": gpus}
        actor = self._class.options(**options, scheduling_strategy="SPREAD").remote()
        self._awaited[actor.start.remote(self._state)] = actor, None


def fleet_size(actors: int | None, calls: int) -> int:
    return max(1, min(actors or (calls if autoscales() else cluster_cpus()), calls))
