"""Cuts a log into what a method may see and the target items that it has to predict."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
import polars as pl

from decocdr_ray.features.hashing import hash_text, mix, unit_interval

Cut = Literal["time", "order", "domain-order", "last", "random"]
SLICES = ("cold", "sparse", "warm")
SPARSE_ITEMS = 2
PAIR = ["user_id", "item_id"]


@dataclass(frozen=True)
class Split:
    past: pl.DataFrame
    """Events of all domains, in the `EVENT` schema."""
    truth: pl.DataFrame
    """`user_id, item_id, slice`: target items that a user first took after the cut."""
    passed_over: pl.DataFrame
    """`user_id, item_id`: target items that were shown after the cut and never taken."""
    description: str
    unplaced: int = 0
    """Events that are hidden because nothing says on which side of the cut they lie."""
    repeated: int = 0
    """Pairs after the cut that are no part of the truth, because they were taken before too."""


def natural_cut(events: pl.DataFrame, target: str) -> Cut:
    """By time if most target events have one, else by each user's order, else at random."""
    own = events.filter(pl.col("domain") == target)
    if own["time"].count() > own.height / 2 and own["time"].drop_nulls().n_unique() > 1:
        return "time"
    return "order" if own["position"].count() > own.height / 2 else "random"


def split_events(
    events: pl.DataFrame,
    target: str,
    cut: Cut | None = None,
    share: float = 0.2,
    seed: int = 0,
    *,
    keep_unplaced: bool = False,
) -> Split:
    """Hold out about `share` of the target's positive events, and all that came after them.

    `events` has the `EVENT` schema, in any order of rows. The truth may be empty. An event without
    the time or position that the cut needs is hidden, unless `keep_unplaced` is set.
    """
    later, description = _later(events, target, cut or natural_cut(events, target), share, seed)
    marked = events.with_columns(later=later.fill_null(False) if keep_unplaced else later)
    past, future = (marked.filter(later=side).drop("later") for side in (False, True))
    return split_of(past, future, target, description, marked["later"].null_count())


def split_of(
    past: pl.DataFrame, future: pl.DataFrame, target: str, description: str, unplaced: int = 0
) -> Split:
    """A split from its two sides. Items that a user had already taken are no part of the truth."""
    known, taken = taken_pairs(past, target), taken_pairs(future, target)
    size = pl.col("len").fill_null(0)
    place = (size > 0).cast(pl.UInt8) + (size > SPARSE_ITEMS).cast(pl.UInt8)
    truth = (
        taken.join(known, on=PAIR, how="anti")
        .join(known.group_by("user_id").len(), on="user_id", how="left")
        .select(*PAIR, slice=pl.lit(pl.Series(SLICES)).gather(place))
    )
    shown = future.filter(domain=target, positive=False).select(PAIR).unique()
    passed_over = shown.join(pl.concat([known, taken]), on=PAIR, how="anti")
    repeated = taken.height - truth.height
    return Split(past, truth.sort(PAIR), passed_over.sort(PAIR), description, unplaced, repeated)


def taken_pairs(events: pl.DataFrame, target: str) -> pl.DataFrame:
    return events.filter(domain=target, positive=True).select(PAIR).unique()


def luck(seed: int, *columns: pl.Series) -> pl.Series:
    """A number from 0 to 1 for each row, which depends on that row and the seed alone."""
    return pl.Series(unit_interval(reduce(mix, map(hash_text, columns), mix(np.array([seed])))))


def _later(
    events: pl.DataFrame, target: str, cut: Cut, share: float, seed: int
) -> tuple[pl.Expr, str]:
    """Whether each event lies after the cut; null where that is unknown."""
    time, position = pl.col("time"), pl.col("position")
    in_target = pl.col("domain") == target
    taken = in_target & pl.col("positive")
    if cut == "time":
        moment = events.select(time.filter(taken).quantile(1 - share, "lower")).item()
        when = "no time" if moment is None else np.datetime64(int(moment), "s")
        return time > pl.lit(moment, pl.Float64), f"one cut in time, at {when} UTC"
    if cut == "random":
        hidden = luck(seed, events["user_id"], events["item_id"]) < share
        return in_target & pl.lit(hidden), f"a random {share:.0%} of target items held out"
    if cut == "last":
        moment = time if natural_cut(events, target) == "time" else position
        first_taken = pl.when(taken).then(moment).min().over("user_id", "domain", "item_id")
        newest = events.with_columns(first=first_taken).select(
            pl.col("first").max().over("user_id").fill_null(np.inf)
        )
        return moment >= pl.lit(newest.to_series()), "each user's last new target item held out"

    def start_of_end(counted: pl.Expr, *group: str) -> pl.Expr:
        """Per group, the position at which the last `share` of the counted events begins."""
        own = pl.when(counted).then(position)
        behind = own.rank("min", descending=True).over(*group)
        wanted = (own.count().over(*group) * share).ceil()
        starts = events.with_columns(start=pl.when(behind <= wanted).then(own))
        return pl.lit(starts.select(pl.col("start").min().over(*group)).to_series())

    if cut == "order":
        start = start_of_end(taken, "user_id")
        description = f"each user's order cut before the last {share:.0%} of their target events"
    else:
        start = start_of_end(pl.col("positive"), "user_id", "domain")
        description = f"the last {share:.0%} of each user's events in each domain held out"
    return position >= start.fill_null(np.inf), description
