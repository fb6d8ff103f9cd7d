"""Events: from a batch of a log to the one schema, and from a shard's rows to its two sides."""

import polars as pl

from decocdr_ray.data.rows import Kept, with_keys
from decocdr_ray.data.schema import EVENT, EVENT_DETAILS, EVENT_KEYS
from decocdr_ray.data.times import as_seconds
from decocdr_ray.data.values import as_positions, as_positive


def clean_events(batch: pl.DataFrame) -> Kept:
    """A batch of a log in the `EVENT` schema."""
    rows, dropped = with_keys(batch, EVENT_KEYS, "events")
    rows = rows.with_columns(
        pl.lit(None, pl.Float64).alias(name) for name in EVENT_DETAILS if name not in rows.columns
    )
    rows = rows.with_columns(
        time=as_seconds(rows["timestamp"]),
        position=as_positions(rows["position"]),
        positive=as_positive(rows["label"]),
    )
    return Kept(rows.select(EVENT.names()), dropped)


def device_side(events: pl.DataFrame) -> pl.DataFrame:
    """All events of some users, in an order that doesn't depend on how they arrived."""
    return _renumber(events).sort("user_id", "time", "position", "domain", "item_id", "positive")


def cloud_side(device_events: pl.DataFrame, target: str) -> pl.DataFrame:
    """The target rows of `device_side`, in its order, with no trace of the other rows."""
    # Gaps between positions would tell how many local events lie between two target ones.
    return _renumber(device_events.filter(pl.col("domain") == target).drop("domain"))


def _renumber(events: pl.DataFrame) -> pl.DataFrame:
    position = pl.col("position")
    if events["position"].count():
        position = position.rank("dense").over("user_id") - 1
    return events.with_columns(position.cast(pl.Int32))
