"""Many devices' own events as padded tensors. A device's row depends on its own events alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from decocdr_ray.features.hashing import hash_text
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.metacdr.inputs import (
    DOMAINS,
    MAX_LOCAL_EVENTS,
    MAX_TARGET_EVENTS,
    NEGATIVES,
    Events,
    Experience,
)
from decocdr_ray.ragged import offsets_of, padded_places, relative_ages, take_padded


@dataclass(frozen=True)
class Cohort:
    seen: Experience
    passed_over: Events  # target items that were shown and not taken


class DeviceLogs:
    """The logs of a list of devices, from which cohorts are drawn."""

    def __init__(
        self,
        user_ids: pl.Series,
        events: pl.DataFrame,
        items: pl.DataFrame,
        target: str,
        space: FeatureSpace,
    ) -> None:
        """`events` are rows of a device shard; `items` holds attributes by domain and id."""
        self._user_ids, self._views, key = user_ids, space.views, ["domain", "item_id"]
        entries = _distinct_items(events, user_ids, target)
        used = entries.select(key).unique().join(items, on=key, how="left")
        self._packed = space.encode(used)
        # An item without attributes is close to nothing, and would only dilute the others.
        described = used.select(key).with_row_index("row").filter(self._packed.max(axis=1) > 0)
        in_target, positive = pl.col("domain") == target, pl.col("positive")
        unusable = entries.filter(~in_target, positive).join(described, on=key, how="anti")
        counts = unusable.group_by("domain").agg(pl.col("count").cast(pl.Int64).sum())
        self.unusable: dict[str, int] = dict(counts.rows())
        entries = entries.join(described, on=key)
        self._local, self._target, self._passed_over = (
            _Entries(entries.filter(*conditions), len(user_ids))
            for conditions in (
                (~in_target, positive),
                (in_target, positive),
                (in_target, ~positive),
            )
        )

    def cohorts(self, size: int) -> Iterator[tuple[list[str], Cohort]]:
        """Devices with logs of like length go together, which keeps the padding small."""
        order = np.argsort(np.diff(self._local.offsets), kind="stable")
        for start in range(0, len(order), size):
            devices = order[start : start + size]
            yield self._user_ids.gather(devices).to_list(), self.cohort(devices)

    def cohort(self, devices: np.ndarray) -> Cohort:
        local, domains = self._events(self._local, devices, MAX_LOCAL_EVENTS)
        target, _ = self._events(self._target, devices, MAX_TARGET_EVENTS)
        passed_over, _ = self._events(self._passed_over, devices, NEGATIVES)
        return Cohort(Experience(local, domains, target), passed_over)

    def _events(
        self, entries: _Entries, devices: np.ndarray, limit: int
    ) -> tuple[Events, torch.Tensor]:
        places, real = padded_places(entries.offsets[devices], entries.offsets[devices + 1], limit)
        rows, counts, moments, domains = (take_padded(c, places, real) for c in entries.columns)
        content = self._views.unpack(take_padded(self._packed, rows, real))
        ages = torch.from_numpy(relative_ages(moments, real))
        return Events(content, torch.from_numpy(counts), ages), torch.from_numpy(domains)


class _Entries:
    def __init__(self, entries: pl.DataFrame, devices: int) -> None:
        # Domains take turns, newest first, so that a limit never cuts off a whole domain. The
        # hash keeps it from favouring any ids where nothing else tells events apart.
        entries = (
            entries.with_columns(luck=hash_text(entries["item_id"]))
            .sort("moment", "position", "count", "luck", "item_id", descending=True)
            .with_columns(turn=pl.int_range(pl.len()).over("device", "domain"))
            .sort("device", "turn", "domain")
        )
        gate = pl.col("domain").rank("dense").over("device").cast(pl.Int64).clip(1, DOMAINS) - 1
        self.offsets = offsets_of(entries["device"].to_numpy(), devices)
        self.columns = [c.to_numpy() for c in entries.select("row", "count", "moment", gate)]


def _distinct_items(events: pl.DataFrame, user_ids: pl.Series, target: str) -> pl.DataFrame:
    """A row per device and item. `moment` is the last time, or the last position, or zero."""
    devices = user_ids.to_frame("user_id").with_row_index("device")
    time, position = pl.col("time"), pl.col("position")
    # An undated event counts as the device's oldest on its side, local or target.
    moment = pl.coalesce(time, time.min().over("device", pl.col("domain") == target), position, 0.0)
    return (
        events.join(devices, on="user_id")
        .with_columns(moment=moment)
        .group_by("device", "domain", "item_id")
        .agg(
            pl.col("moment").max(),
            position.max().fill_null(0),
            pl.col("positive").any(),
            count=pl.col("positive").sum().clip(1).cast(pl.Float32),
        )
    )
