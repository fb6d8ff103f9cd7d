"""The one interface behind the product's rows and every baseline's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import msgspec
import polars as pl

from decocdr_ray.backend import Backend, InProcess
from decocdr_ray.config import Settings
from decocdr_ray.evaluation.results import Costs, Family
from decocdr_ray.evaluation.task import Task
from decocdr_ray.features.kinds import infer_kinds
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    """What every worker of one evaluation holds."""

    task: Task
    settings: Settings
    folder: Location
    """Scratch space that every node can reach."""

    @property
    def run(self) -> RunFolder:
        """The product, fitted with `settings` on all visible events."""
        return RunFolder(self.folder / "run")

    @cached_property
    def category(self) -> str | None:
        kinds = infer_kinds(self.task.pool.drop("item_id"), self.settings.features.kinds)
        inferred = (name for name, kind in kinds.items() if kind == "category")
        return self.task.protocol.category or next(inferred, None)


class Workers(Protocol):
    def map(self, calls: Sequence[Callable[[Bench], T]]) -> Iterator[T]:
        """The calls' results, in any order."""

    def backend(self, run: RunFolder) -> Backend: ...


@dataclass(frozen=True)
class Alone:
    """The calling process does all the work."""

    bench: Bench

    def map(self, calls: Sequence[Callable[[Bench], T]]) -> Iterator[T]:
        return (call(self.bench) for call in calls)

    def backend(self, run: RunFolder) -> Backend:
        return InProcess()


@dataclass(frozen=True)
class Ranking:
    name: str
    family: Family
    lists: pl.DataFrame
    """`user_id, item_id, rank`, from 1 to at most the slate's size."""
    costs: Costs
    details: dict[str, Any] = field(default_factory=dict)


class Job(ABC, Generic[T]):
    name: str
    follows: bool = False
    """Whether it needs `Bench.run`, or that run's first step."""

    def leads_workers(self, bench: Bench) -> bool:
        """Whether it spreads its work over the cluster. If not, one worker does all of it."""
        return False

    @abstractmethod
    def run(self, bench: Bench, workers: Workers) -> T: ...


class Method(Job[list[Ranking]]):
    """Learns from a task's events and ranks for its users. It never reads the truth."""


def bytes_of_list(task: Task) -> int:
    """What a device gets if the cloud does all the ranking."""
    return len(msgspec.json.encode(task.pool["item_id"].head(task.protocol.top).to_list()))
