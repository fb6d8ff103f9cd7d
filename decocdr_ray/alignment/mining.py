"""Pairs of items from two timelines, by the paper's thresholds or by a test of significance."""

import polars as pl

from decocdr_ray.alignment.counting import Sweeper, sweep_here
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.significance import significant_pairs
from decocdr_ray.alignment.thresholds import confident_pairs
from decocdr_ray.alignment.timeline import Period, Timeline

PAIRS = pl.Schema(
    dict.fromkeys(("anchor_item_id", "follower_item_id", "when"), pl.String)
    | dict.fromkeys(("support", "together"), pl.Int64)
    | dict.fromkeys(("confidence", "lift", "p_value", "weight"), pl.Float64)
)


def shared_period(anchor: Timeline, follower: Timeline, window: int) -> Period | None:
    if not (len(anchor) and len(follower)):
        return None
    first = int(max(anchor.time[0], follower.time[0])) - window
    last = int(min(anchor.time[-1], follower.time[-1])) + window
    return Period(first, last) if first <= last else None


def mine_pairs(
    anchor: Timeline, follower: Timeline, settings: AlignSettings, sweeper: Sweeper = sweep_here
) -> pl.DataFrame:
    """In the `PAIRS` schema, the heaviest first. Only the time that both cover is looked at."""
    if not (period := shared_period(anchor, follower, settings.window)):
        return PAIRS.to_frame()
    anchor, follower = (
        each.take((each.time >= period.first) & (each.time <= period.last))
        for each in (anchor, follower)
    )
    if not (len(anchor) and len(follower)):
        return PAIRS.to_frame()
    rule = confident_pairs if settings.rule == "paper" else significant_pairs
    return (
        rule(anchor, follower, period, settings, sweeper)
        .with_columns(
            anchor_item_id=pl.lit(anchor.item_ids).gather("anchor"),
            follower_item_id=pl.lit(follower.item_ids).gather("follower"),
            confidence=pl.col("together") / pl.col("support"),
            # The meetings that chance doesn't explain.
            weight=pl.col("together") * (1 - 1 / pl.col("lift")),
        )
        .sort(-pl.col("weight"), "anchor", "follower")
        .select(PAIRS.names())
        .cast(PAIRS)
    )
