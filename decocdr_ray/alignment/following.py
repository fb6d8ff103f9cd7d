"""All of a follower's steps at once, for a caller that holds the logs of several domains."""

from dataclasses import dataclass

import polars as pl

from decocdr_ray.alignment.counting import Sweeper, sweep_here
from decocdr_ray.alignment.mining import mine_pairs, shared_period
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import Timeline
from decocdr_ray.alignment.vectors import Vectors, train_follower


@dataclass(frozen=True)
class Followed:
    pairs: pl.DataFrame
    vectors: Vectors | None
    """None without a pair, because nothing would tie them to the anchor's."""
    no_pair_because: str | None


def follow_anchor(
    anchor: Timeline,
    anchor_vectors: Vectors,
    follower: Timeline,
    follower_events: pl.DataFrame,
    settings: AlignSettings,
    seed: int,
    sweeper: Sweeper = sweep_here,
) -> Followed:
    """Of the anchor, the result depends on the timeline and the paired items' vectors alone."""
    pairs = mine_pairs(anchor, follower, settings, sweeper)
    if pairs.is_empty():
        return Followed(pairs, None, why_no_pair(anchor, follower, settings))
    shared = anchor_vectors.only(pairs["anchor_item_id"])
    return Followed(pairs, train_follower(follower_events, pairs, shared, settings, seed), None)


def why_no_pair(anchor: Timeline, follower: Timeline, settings: AlignSettings) -> str:
    for side, timeline in (("anchor", anchor), ("follower", follower)):
        if not len(timeline):
            return f"no item of the {side} has {settings.min_visitors} visitors (--min-visitors)"
    if not shared_period(anchor, follower, settings.window):
        return "the two timelines cover different periods"
    if settings.rule == "paper":
        return "no two items pass the paper's thresholds; --rule significance finds weaker pairs"
    return (
        f"no two items meet within {settings.window} seconds more often than chance explains; "
        "check that both clocks are in UTC, or try another --window"
    )
