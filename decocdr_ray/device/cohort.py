"""The logs of many simulated devices, from a shard's rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from decocdr_ray.device.inputs import Cohort, Logs, moment_of_events
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.graphs import SIZES

__all__ = ["Cohort", "DeviceLogs"]


class DeviceLogs(Logs):
    def __init__(
        self,
        user_ids: pl.Series,
        events: pl.DataFrame,
        items: pl.DataFrame,
        target: str,
        space: FeatureSpace,
    ) -> None:
        """`events` are rows of a device shard; `items` holds attributes by domain and id."""
        self._user_ids, key = user_ids, ["domain", "item_id"]
        entries = _distinct_items(events, user_ids, target)
        used = entries.select(key).unique().join(items, on=key, how="left")
        entries = entries.join(used.select(key).with_row_index("row"), on=key)
        super().__init__(entries, space.encode(used), len(user_ids), target, space.views, SIZES)

    def cohorts(self, size: int) -> Iterator[tuple[list[str], Cohort]]:
        """Devices with logs of like length go together, which keeps the padding small."""
        warmth = np.digitize(np.diff(self._target.offsets), [1, 3, 12])
        order = np.lexsort((np.diff(self._local.offsets), warmth))
        for start in range(0, len(order), size):
            devices = order[start : start + size]
            yield self._user_ids.gather(devices).to_list(), self.cohort(devices)


def _distinct_items(events: pl.DataFrame, user_ids: pl.Series, target: str) -> pl.DataFrame:
    """A row per device and item."""
    devices = user_ids.to_frame("user_id").with_row_index("device")
    return (
        events.join(devices, on="user_id")
        .with_columns(moment=moment_of_events(target))
        .group_by("device", "domain", "item_id")
        .agg(
            pl.col("moment").max(),
            pl.col("position").max().fill_null(0),
            pl.col("positive").any(),
            count=pl.col("positive").sum().clip(1).cast(pl.Float32),
        )
    )
