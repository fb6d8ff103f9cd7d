"""From a method's lists to its figures, user by user."""

from dataclasses import dataclass, replace

import polars as pl

from decocdr_ray.evaluation.method import Bench, Job, Method, Ranking, Workers
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.evaluation.task import Task

METRICS = ("ndcg", "recall", "slate_recall", "gauc")


@dataclass(frozen=True)
class Scored:
    ranking: Ranking
    """With the top N of each list only."""
    users: pl.DataFrame
    """`user_id`, `slice`, `METRICS` and `diversity`, in the order of `Task.users`."""
    coverage: float
    ndcg_on_used_items: float | None
    """Without the held-out items that nobody had taken before the cut."""


class Scoring(Job[list[Scored]]):
    """Runs a method and scores it on the same worker, so whole slates never travel."""

    def __init__(self, method: Method) -> None:
        self.method, self.name, self.follows = method, method.name, method.follows

    def leads_workers(self, bench: Bench) -> bool:
        return self.method.leads_workers(bench)

    def run(self, bench: Bench, workers: Workers) -> list[Scored]:
        return [score(bench.task, each, bench.category) for each in self.method.run(bench, workers)]


def score(task: Task, ranking: Ranking, category: str | None) -> Scored:
    lists, truth, at = ranking.lists, task.truth, task.protocol.top
    top = lists.filter(pl.col("rank") <= at)
    found = per_user_metrics(lists, truth, _ranked_items(task), at)
    users = truth.select("user_id", "slice").unique().sort("user_id")
    users = users.with_columns(
        found["ndcg"],
        found["recall"],
        slate_recall=per_user_metrics(lists, truth, at=max(lists["rank"].unique(), default=1))[
            "recall"
        ],
        gauc=found["auc"].fill_nan(0.5),  # a user who takes everything has no order to get right
    ).join(_diversity(top, task.pool, category), on="user_id", how="left", maintain_order="left")
    used = per_user_metrics(top, truth.join(task.seen, on="item_id", how="semi"), at=at)
    return Scored(
        replace(ranking, lists=top),
        users,
        top["item_id"].n_unique() / task.pool.height,
        used.select(pl.col("ndcg").mean()).item(),
    )


def _ranked_items(task: Task) -> pl.DataFrame:
    count = pl.len().cast(pl.Int64)
    if task.candidates is not None:
        return task.candidates.group_by("user_id").agg(items=count)
    seen = task.users.to_frame().join(task.seen.group_by("user_id").agg(count), "user_id", "left")
    return seen.select("user_id", items=task.pool.height - pl.col("len").fill_null(0))


def _diversity(top: pl.DataFrame, pool: pl.DataFrame, category: str | None) -> pl.DataFrame:
    """The share of a list's pairs of items whose categories differ."""
    named = pool.select("item_id", kind=pl.col(category) if category else pl.lit(None, pl.String))
    sizes = top.join(named.drop_nulls(), on="item_id").group_by("user_id", "kind").len()
    size = pl.col("len").cast(pl.Float64)
    alike = (size * (size - 1)).sum() / (size.sum() * (size.sum() - 1))
    return sizes.group_by("user_id").agg(diversity=(1 - alike).fill_nan(None))
