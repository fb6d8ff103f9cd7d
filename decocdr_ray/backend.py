"""Where the stages of the loop run."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import ShardSummary, write_shards_in_process
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Progress
from decocdr_ray.simulation import Simulator

T = TypeVar("T")
# Runs once on every training worker.
Training = Callable[[Progress], None]


class Backend(Protocol):
    def shard(self, logs: Logs, run: RunFolder) -> ShardSummary: ...

    def train(self, training: Training, progress: Progress) -> None: ...

    def simulate(
        self, simulator: Simulator, calls: Sequence[Callable[[Simulator], T]]
    ) -> Iterator[T]:
        """The calls' results, in any order."""


class InProcess:
    """Everything in this process, with one worker: for small jobs, experiments and tests."""

    def shard(self, logs: Logs, run: RunFolder) -> ShardSummary:
        return write_shards_in_process(logs, run)

    def train(self, training: Training, progress: Progress) -> None:
        training(progress)

    def simulate(
        self, simulator: Simulator, calls: Sequence[Callable[[Simulator], T]]
    ) -> Iterator[T]:
        return (call(simulator) for call in calls)
