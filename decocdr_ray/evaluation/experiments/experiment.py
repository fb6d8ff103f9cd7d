"""An experiment names the jobs that it needs, and then reads their outcomes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decocdr_ray.evaluation import statistics
from decocdr_ray.evaluation.method import Bench, Job
from decocdr_ray.evaluation.results import Finding
from decocdr_ray.evaluation.scoring import Scored

VERDICTS = {
    "gain": "a gain beyond noise",
    "loss": "a loss beyond noise",
    "within noise": "within noise",
    "too few users": "from too few users to judge",
}


@dataclass
class Outcomes:
    rows: dict[str, Scored] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    """Of the jobs that are no method, by the job's name."""

    def values(self, row: str, metric: str = "ndcg", among: str = "all") -> np.ndarray:
        users = self.rows[row].users
        return (users if among == "all" else users.filter(slice=among))[metric].to_numpy()

    def mean(self, row: str, metric: str = "ndcg", among: str = "all") -> statistics.Estimate:
        return statistics.mean(self.values(row, metric, among))

    def gain(
        self, row: str, base: str, metric: str = "ndcg", among: str = "all"
    ) -> statistics.Gain:
        return statistics.gain(self.values(row, metric, among), self.values(base, metric, among))


class Experiment(ABC):
    title: str
    needs_local_data = True

    def __init__(self, bench: Bench) -> None:
        self.bench, self.task, self.settings = bench, bench.task, bench.settings
        self.ndcg = f"NDCG@{bench.task.protocol.top}"

    def jobs(self) -> list[Job[Any]]:
        """Beyond the product with its own settings. Jobs of one name run once."""
        return []

    @abstractmethod
    def finding(self, outcomes: Outcomes) -> Finding: ...


class Probing(Experiment, Job[Finding]):
    """An experiment that is its own job: `run` looks into the product's run for the finding."""

    follows = True

    def jobs(self) -> list[Job[Any]]:
        return [self]

    def finding(self, outcomes: Outcomes) -> Finding:
        return outcomes.findings[self.name]


def judged(found: statistics.Gain) -> str:
    return f"{statistics.in_words(found)}, {VERDICTS[found.verdict]}"
