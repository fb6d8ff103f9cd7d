"""What one provider shows another: `(item, time)`, with no user."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from decocdr_ray.errors import DecocdrError

DAY = 86_400
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Period(NamedTuple):
    first: int
    last: int

    @property
    def seconds(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True)
class Timeline:
    """Events sorted by time and then by item, so their order says nothing about users."""

    item_ids: pl.Series
    """Sorted."""
    item: np.ndarray
    time: np.ndarray
    """Whole seconds."""

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Timeline:
        """From `item_id` and `time`, in any order."""
        item_ids, item = numbered(rows["item_id"])
        time, items = rows["time"].floor().cast(pl.Int64).to_numpy(), max(len(item_ids), 1)
        time, item = np.divmod(np.sort(time * items + item), items)
        return cls(item_ids, item.astype(np.int32), time)

    def __len__(self) -> int:
        return len(self.time)

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"item_id": self.item_ids.gather(self.item), "timestamp": self.time})

    def take(self, kept: np.ndarray) -> Timeline:
        return self if kept.all() else Timeline(self.item_ids, self.item[kept], self.time[kept])

    def counts(self) -> np.ndarray:
        return np.bincount(self.item, minlength=len(self.item_ids))

    @cached_property
    def by_item(self) -> np.ndarray:
        """The events' places, by item and then by time. Faster than a stable argsort."""
        keys = np.sort((self.item.astype(np.int64) << 32) + np.arange(len(self)))
        return keys.astype(np.int32)

    @cached_property
    def previous(self) -> np.ndarray:
        """The place of the same item's event before each, or -1."""
        order = self.by_item
        previous = np.full(len(self), -1, np.int32)
        previous[order[1:]] = np.where(np.diff(self.item[order]) == 0, order[:-1], -1)
        return previous

    def coverage(self, width: int, period: Period) -> np.ndarray:
        """For each item, the share of the period's windows of `width` seconds that hold it."""
        seconds = np.bincount(self.item, self.gaps.clip(max=width), len(self.item_ids))
        return (seconds / period.seconds).clip(max=1)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Seconds since the same item's event before each."""
        return np.where(self.previous < 0, np.inf, self.time - self.time[self.previous])


def numbered(ids: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct ids in order, and each row's place among them."""
    distinct = ids.unique().sort()
    return distinct, ids.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()


def check_times(times: pl.Series, name: str) -> None:
    if not times.count():
        raise DecocdrError(f"{name}: has no timestamps, and alignment pairs items by their times")
    # Midnight in a zone with summer time is two moments of the UTC day, on a quarter of an hour.
    moments = (times.drop_nulls().floor().cast(pl.Int64) % DAY).unique()
    if len(moments) <= 2 and (moments % 900 == 0).all():
        raise DecocdrError(f"{name}: has whole days only, and alignment needs the time of day")


def export_timeline(events: pl.DataFrame, min_visitors: int, name: str) -> Timeline:
    """One domain's dated positives, of which no person has over 1 / `min_visitors` of an item's.

    That also leaves out the items that have fewer visitors.
    """
    events = events.filter("positive")
    check_times(events["time"], name)
    events = events.drop_nulls("time")
    if min_visitors > 1:
        events = _capped(events, min_visitors)
    return Timeline.of(events)


def _capped(events: pl.DataFrame, min_visitors: int) -> pl.DataFrame:
    """Everybody keeps up to c events of an item, for the largest c that is a small enough share."""
    # A scrambled time picks the events that stay: spread out, and the same in every export.
    seconds = events["time"].floor().cast(pl.Int64).to_numpy()
    draw = seconds.view(np.uint64) * _SCRAMBLE
    user, item = (numbered(events[key])[1] for key in ("user_id", "item_id"))
    visits = (
        events.select("item_id", "time")
        .with_columns(item=item, visitor=(item.astype(np.int64) << 32) + user, draw=draw)
        .sort("visitor", "draw")
        .with_row_index()
    )
    first = pl.when(pl.col("visitor").is_first_distinct()).then("index").forward_fill()
    visits = visits.with_columns(turn=(pl.col("index") - first).cast(pl.Int64) + 1)
    allowed = (
        visits.group_by("item", "turn")
        .len()
        .sort("item", "turn")
        .filter(pl.col("turn") * min_visitors <= pl.col("len").cum_sum().over("item"))
    )
    return visits.join(allowed, on=["item", "turn"], how="semi")
