"""The live fleet on Ray: a task per shard of users."""

from collections.abc import Iterator, Mapping

import ray
from ray.exceptions import RayTaskError

from decocdr_ray.device.live import LiveFleet, Tally
from decocdr_ray.distributed.resources import cpu_share
from decocdr_ray.errors import DecocdrError


def play_on_ray(fleet: LiveFleet, users: Mapping[int, list[str]]) -> Iterator[Tally]:
    # Retrying is safe: each device's budget and queue are in its file.
    play = ray.remote(LiveFleet.play).options(num_cpus=cpu_share(1), max_retries=2)
    pending = [play.remote(fleet, shard, user_ids) for shard, user_ids in users.items()]
    try:
        while pending:
            (done,), pending = ray.wait(pending)
            yield ray.get(done)
    except RayTaskError as error:
        if isinstance(error.cause, DecocdrError):
            raise error.cause from None
        raise
    finally:
        for task in pending:
            ray.cancel(task)
