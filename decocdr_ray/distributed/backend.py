"""The loop's stages on Ray: Ray Data shards, Ray Train trains, a pool of actors plays devices."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from decocdr_ray.backend import T, Training
from decocdr_ray.config import ClusterSettings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import ShardSummary
from decocdr_ray.distributed.fleet import Fleet, fleet_size
from decocdr_ray.distributed.resources import cpu_share, gpu_shares
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.progress import Progress
from decocdr_ray.simulation import Simulator

if TYPE_CHECKING:
    from decocdr_ray.distributed.trainer import Trainer

_ATTEMPTS = 4
_log = logging.getLogger("ray.decocdr")  # goes where Ray's output goes


class OnRay:
    """Inside `with`, workers and actors start once and stay for every stage.

    Ray Data and Ray Train are imported when they are needed: each takes seconds.
    """

    def __init__(self, run: RunFolder, settings: ClusterSettings) -> None:
        self._run, self._settings, self._keeps = run, settings, False
        self._cpus: float | None = None
        self._gpus: list[float] = []  # of the workers, then of the actors
        self._trainer: Trainer | None = None
        self._fleet: tuple[Simulator, Fleet[Simulator]] | None = None

    def __enter__(self) -> Self:
        self._keeps = True
        return self

    def __exit__(self, *_: object) -> None:
        self._keeps = False
        self._release()

    def shard(self, logs: Logs, run: RunFolder) -> ShardSummary:
        from decocdr_ray.distributed.sharding import shard_logs

        return shard_logs(logs, run)

    def train(self, training: Training, progress: Progress) -> None:
        """If a worker is lost, `training` begins again on the nodes that are left."""
        from ray.train import TrainingFailedError

        from decocdr_ray.distributed.trainer import Trainer

        workers = self._settings.workers
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with self._stage():
                    scratch = (self._run.root / "training").draft()
                    if not self._trainer:
                        cpus, gpus = self._share(workers), min(self._gpu_shares()[:workers])
                        if self._settings.gpus is True and not gpus:
                            raise DecocdrError(f"the free GPUs have no room for {workers} workers")
                        self._trainer = Trainer(workers, cpus, gpus, scratch)
                    self._trainer.train(training, progress)
                return
            except TrainingFailedError as error:
                if attempt == _ATTEMPTS:
                    raise
                _log.warning("Training begins again, after: %s", error)

    def simulate(
        self, simulator: Simulator, calls: Sequence[Callable[[Simulator], T]]
    ) -> Iterator[T]:
        with self._stage():
            if self._fleet and self._fleet[0] is not simulator:
                self._close_fleet()
            if not self._fleet:
                actors = fleet_size(self._settings.actors, len(calls))
                gpus = self._gpu_shares()[self._settings.workers :]
                self._fleet = simulator, Fleet(simulator, actors, self._share(actors), gpus)
            yield from self._fleet[1].map(calls)

    @contextmanager
    def _stage(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._release()
            raise
        if not self._keeps:
            self._release()

    def _share(self, asking: int) -> float:
        """Workers and actors that stay take turns at working, but both must fit on the cluster."""
        self._cpus = self._cpus or cpu_share(self._both() if self._keeps else asking)
        return self._cpus

    def _gpu_shares(self) -> list[float]:
        if not (wanted := self._settings.gpus):
            return [0.0] * self._both()
        self._gpus = self._gpus or gpu_shares(self._both(), required=wanted is True)
        return self._gpus

    def _both(self) -> int:
        return self._settings.workers + fleet_size(self._settings.actors, SHARDS)

    def _close_fleet(self) -> None:
        if self._fleet:
            self._fleet[1].close()
        self._fleet = None

    def _release(self) -> None:
        self._close_fleet()
        trainer, self._trainer, self._cpus, self._gpus = self._trainer, None, None, []
        if trainer:
            trainer.close()
