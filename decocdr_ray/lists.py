"""Ranked lists for many users of a finished run."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from decocdr_ray.backend import Backend
from decocdr_ray.data.schema import LISTS, shard_of
from decocdr_ray.progress import Progress
from decocdr_ray.simulation import Simulator, Stage


def make_lists(
    backend: Backend,
    simulator: Simulator,
    user_ids: Sequence[str],
    stage: Stage,
    top: int,
    progress: Progress,
) -> pl.DataFrame:
    """In the order of `user_ids`, each of them once."""
    users = pl.Series("user_id", user_ids, pl.String).unique(maintain_order=True).to_frame()
    shards = users.with_columns(shard_of(users["user_id"])).group_by("shard").agg("user_id")
    calls = [
        partial(Simulator.recommend, shard=shard, user_ids=ids, stage=stage, top=top)
        for shard, ids in shards.iter_rows()
    ]
    lists = [LISTS.to_frame()]
    for done, part in enumerate(backend.simulate(simulator, calls), 1):
        lists.append(part)
        progress(done / len(calls))
    return users.join(pl.concat(lists), on="user_id", maintain_order="left_right")
