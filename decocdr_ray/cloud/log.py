"""The provider's events as arrays, on one clock whatever kind of time the log has."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from decocdr_ray.features.hashing import hash_text, mix, unit_interval
from decocdr_ray.layout import CloudFolder
from decocdr_ray.ragged import offsets_of


class Clock(Struct, frozen=True):
    """Places events from about 0 to 1, the end of the log.

    With `time` all users share one axis. With `order` each user's own sequence is stretched over
    it. With `none` events get arbitrary but repeatable places, so that cuts hide random ones.
    """

    kind: Literal["time", "order", "none"]
    start: float = 0.0
    end: float = 1.0

    def place(self, times: np.ndarray) -> np.ndarray:
        return ((times - self.start) / (self.end - self.start)).clip(-1, 1)

    def read(self, events: pl.DataFrame) -> np.ndarray:
        if self.kind == "time":
            return self.place(events["time"].fill_null(self.start).to_numpy())
        users = hash_text(events["user_id"])
        if self.kind == "none":
            return unit_interval(mix(users, hash_text(events["item_id"])))
        position = pl.col("position").fill_null(0)
        places = events.select(position, steps=position.max().over("user_id") + 1)
        jitter = unit_interval(mix(users))
        return (places["position"].to_numpy() + jitter) / places["steps"].to_numpy()


class History(NamedTuple):
    """One user's distinct items, the last used first."""

    items: np.ndarray
    counts: np.ndarray
    clocks: np.ndarray

    @classmethod
    def empty(cls) -> History:
        return cls(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0))

    def pick(self, which: np.ndarray | slice) -> History:
        return History(self.items[which], self.counts[which], self.clocks[which])


@dataclass(frozen=True)
class Histories:
    """Every user's `History`, end to end."""

    offsets: np.ndarray
    users: np.ndarray
    entries: History
    first_clocks: np.ndarray

    def __getitem__(self, user: int) -> History:
        return self.entries.pick(slice(self.offsets[user], self.offsets[user + 1]))

    def begun_between(self, user: int, start: float, stop: float) -> History:
        begun = self.first_clocks[self.offsets[user] : self.offsets[user + 1]]
        return self[user].pick((start <= begun) & (begun <= stop))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


@dataclass(frozen=True)
class TargetLog:
    user_ids: pl.Series  # sorted; `user` counts along it
    events: pl.DataFrame  # user, item (a row of the pool), clock, positive

    @classmethod
    def of(cls, events: pl.DataFrame, item_ids: pl.Series, clock: Clock) -> TargetLog:
        user_ids = events["user_id"].unique().sort()
        coded = events.select(
            user=pl.col("user_id").rank("dense").cast(pl.Int32) - 1,
            item=pl.col("item_id").replace_strict(
                item_ids, pl.int_range(len(item_ids), eager=True), return_dtype=pl.Int32
            ),
            clock=pl.Series(clock.read(events), dtype=pl.Float64),
            positive="positive",
        )
        return cls(user_ids, coded)

    def histories(self, before: float = np.inf, *, positive: bool = True) -> Histories:
        latest = (pl.col("clock") < before) & (pl.col("again") >= before)
        pairs = self._uses.filter(pl.col("positive") == positive, latest)
        users, items, counts, first, last = (
            pairs[name].to_numpy(writable=True)
            for name in ("user", "item", "count", "first", "clock")
        )
        offsets = offsets_of(users, len(self.user_ids))
        return Histories(offsets, users, History(items, counts, last), first)

    @cached_property
    def _uses(self) -> pl.DataFrame:
        """Each event with its pair's `count` so far, `first` clock and when it comes `again`.

        Sorted as histories are, so that those at any cut are one filter away.
        """
        pair, clock, row = ("user", "item", "positive"), pl.col("clock"), pl.int_range(pl.len())
        begins = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in pair)
        return (
            self.events.sort(*pair, clock)
            .with_columns(
                count=(row + 1 - pl.when(begins).then(row).forward_fill()).cast(pl.Float32),
                first=pl.when(begins).then(clock).forward_fill(),
                again=pl.when(~begins).then(clock).shift(-1).fill_null(np.inf),
            )
            .sort("user", clock, "item", descending=[False, True, False])
        )


def read_events(cloud: CloudFolder, shards: Iterable[int]) -> pl.DataFrame:
    return pl.concat(cloud.events(shard).read_table() for shard in shards)
