"""Every baseline tries the same number of settings on validation, and then learns from all."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import polars as pl
import torch

from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.baselines.coded import Coded, Scorer
from decocdr_ray.evaluation.method import (
    Bench,
    Method,
    Ranking,
    Workers,
    bytes_of_list,
)
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.evaluation.results import Costs, Family
from decocdr_ray.evaluation.task import Task

Options = dict[str, Any]


class Context(NamedTuple):
    bench: Bench
    workers: Workers
    seed: int


class Baseline(Method):
    family: ClassVar[Family] = "target"
    grid: ClassVar[dict[str, tuple]] = {}
    """The first value of each option is its best guess."""

    @abstractmethod
    def train(self, data: Coded, options: Options, context: Context) -> Scorer: ...

    def run(self, bench: Bench, workers: Workers) -> list[Ranking]:
        task = bench.task
        context = Context(bench, workers, task.protocol.seed)
        options, trials = self._tune(task, context)
        lists = self._lists(task, options, bench.settings.feedback.slate_size, context)
        details = {"options": options, "trials": trials}
        return [Ranking(self.name, self.family, lists, self.costs(task), details)]

    def costs(self, task: Task) -> Costs:
        if self.family == "target":
            return Costs("target events", False, bytes_of_list(task), 0)
        local = task.events.filter(pl.col("domain") != task.target).drop("user_id")
        sample = local.gather_every(local.height // 10_000 + 1)
        each = len(sample.write_csv(include_header=False).encode()) / max(sample.height, 1)
        upload = round(each * local.height / task.events["user_id"].n_unique())
        return Costs("all events of all domains", False, bytes_of_list(task), upload)

    def _tune(self, task: Task, context: Context) -> tuple[Options, int]:
        """Change one option at a time, and keep each change that helps."""
        best = {name: values[0] for name, values in self.grid.items()}
        changes = [{name: value} for name, values in self.grid.items() for value in values[1:]]
        changes, top = changes[: task.protocol.trials - 1], task.protocol.top
        if not changes or task.validation.truth.is_empty() or task.validation.seen.is_empty():
            return best, 0

        def ndcg(options: Options) -> float:
            lists = self._lists(task.validation, options, top, context)
            return per_user_metrics(lists, task.validation.truth, at=top)["ndcg"].to_numpy().mean()

        highest = ndcg(best)
        for change in changes:
            if (found := ndcg(best | change)) > highest:
                highest, best = found, best | change
        return best, 1 + len(changes)

    def _lists(self, task: Task, options: Options, depth: int, context: Context) -> pl.DataFrame:
        key = Coded, self.family == "target"
        if key not in task.cache:
            task.cache[key] = Coded(task.with_domains(()) if self.family == "target" else task)
        data: Coded = task.cache[key]
        try:
            with torch.random.fork_rng([]):
                torch.manual_seed(context.seed)
                return data.lists(self.train(data, options, context), depth)
        except DecocdrError as error:
            raise DecocdrError(f"{self.name}: {error}") from error
