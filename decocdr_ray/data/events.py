"""Events: from a batch of a log to the one schema, and from a shard's rows to its two sides."""

import polars as pl

from decocdr_ray.data.rows import Kept, with_columns, with_keys
from decocdr_ray.data.schema import EVENT, EVENT_DETAILS, EVENTS
from decocdr_ray.data.settings import Reading, Repeats
from decocdr_ray.data.times import as_seconds
from decocdr_ray.data.values import as_exact_numbers, as_positive, as_text


def clean_events(batch: pl.DataFrame, reading: Reading) -> Kept:
    """A batch of a log in the `EVENT` schema."""
    rows, dropped = with_keys(batch, EVENTS)
    rows = with_columns(rows, (*EVENT_DETAILS, "review"))
    rows = rows.with_columns(
        time=as_seconds(rows["timestamp"], reading, rows["domain"]),
        position=as_exact_numbers(rows["position"]),
        positive=_positive(rows, reading),
    )
    return Kept(rows.select(EVENT.names()), dropped)


def _positive(rows: pl.DataFrame, reading: Reading) -> pl.Series:
    positive = as_positive(rows["label"])
    if reading.min_rating is not None:
        positive &= (as_exact_numbers(rows["rating"]) >= reading.min_rating).fill_null(True)
    if reading.conversion_words:
        words = "|".join(map(pl.escape_regex, reading.conversion_words))
        positive &= as_text(rows["review"]).str.contains(rf"(?i)\b({words})\b").fill_null(False)
    return positive


def device_side(events: pl.DataFrame, repeats: Repeats) -> pl.DataFrame:
    """All events of some users, in an order that doesn't depend on how they arrived."""
    # Shards run side by side already, and a sort on several threads takes more CPU.
    order = "user_id", "time", "position", "domain", "item_id", "positive"
    events = events.sort(order, multithreaded=False)
    if repeats == "distinct":
        events = events.unique(maintain_order=True)
    elif repeats != "keep":
        same = ["user_id", "domain", "item_id", "positive"]
        events = events.unique(same, keep=repeats, maintain_order=True)
    return _renumber(events)


def cloud_side(device_events: pl.DataFrame, target: str) -> pl.DataFrame:
    """The target rows of `device_side`, in its order, with no trace of the other rows."""
    # Gaps between positions would tell how many local events lie between two target ones.
    return _renumber(device_events.filter(pl.col("domain") == target).drop("domain"))


def _renumber(events: pl.DataFrame) -> pl.DataFrame:
    position = pl.col("position")
    if events["position"].count():
        position = position.rank("dense").over("user_id") - 1
    return events.with_columns(position.cast(pl.Int32))
