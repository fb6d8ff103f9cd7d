"""The loop's stages on Ray: Ray Data shards, Ray Train trains, a pool of actors plays devices."""

from collections.abc import Callable, Iterator, Sequence

from decocdr_ray.backend import T, Training
from decocdr_ray.config import ClusterSettings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import ShardSummary
from decocdr_ray.distributed.fleet import map_on_fleet
from decocdr_ray.distributed.sharding import shard_logs
from decocdr_ray.distributed.trainer import train_on_workers
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Progress
from decocdr_ray.simulation import Simulator


class OnRay:
    def __init__(self, run: RunFolder, settings: ClusterSettings) -> None:
        self._run, self._settings = run, settings

    def shard(self, logs: Logs, run: RunFolder) -> ShardSummary:
        return shard_logs(logs, run)

    def train(self, training: Training, progress: Progress) -> None:
        scratch = (self._run.root / "training").draft()
        train_on_workers(training, self._settings.workers, scratch, progress)

    def simulate(
        self, simulator: Simulator, calls: Sequence[Callable[[Simulator], T]]
    ) -> Iterator[T]:
        return map_on_fleet(simulator, calls, self._settings.actors)
