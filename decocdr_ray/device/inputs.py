"""Events and slates as the device model's named inputs, for simulated and real devices alike.

The first axis is the device, and a device's row depends on its own events alone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from decocdr_ray.bundle import Sizes
from decocdr_ray.features.hashing import hash_text
from decocdr_ray.features.views import Views
from decocdr_ray.ragged import offsets_of, padded_places, relative_ages, take_padded

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Cohort:
    """What some devices have seen, padded with counts of zero."""

    seen: Arrays  # content, counts and ages of `local` and `target` items, and `local_domains`
    local_rows: np.ndarray  # each local item's row in the table of packed attributes
    passed_over: np.ndarray  # [devices, items, dims]: target items that were shown and not taken


class Logs:
    """The logs of a list of devices, from which cohorts are drawn."""

    def __init__(
        self,
        entries: pl.DataFrame,
        packed: np.ndarray,
        devices: int,
        target: str,
        views: Views,
        sizes: Sizes,
    ) -> None:
        """`entries` has a row per device and item: `device, domain, item_id, moment, position,
        positive, count`, and `row`, where its attributes are in `packed`."""
        self._packed, self._views, self._sizes = packed, views, sizes
        # An item without attributes is close to nothing, and would only dilute the others.
        described = pl.lit(pl.Series(packed.max(axis=1)[entries["row"].to_numpy()] > 0))
        in_target, positive = pl.col("domain") == target, pl.col("positive")
        unusable = entries.filter(~described, ~in_target, positive).group_by("domain")
        self.unusable: dict[str, int] = dict(
            unusable.agg(pl.col("count").cast(pl.Int64).sum()).rows()
        )
        self._local, self._target, self._passed_over = (
            _Entries(entries.filter(described, *conditions), devices, sizes.domains)
            for conditions in (
                (~in_target, positive),
                (in_target, positive),
                (in_target, ~positive),
            )
        )

    def cohort(self, devices: np.ndarray) -> Cohort:
        local = self._events(self._local, devices, self._sizes.local_events)
        target = self._events(self._target, devices, self._sizes.target_events)
        passed_over = self._events(self._passed_over, devices, self._sizes.negatives)
        seen = {f"local_{name}": local[name] for name in ("content", "counts", "ages", "domains")}
        seen |= {f"target_{name}": target[name] for name in ("content", "counts", "ages")}
        return Cohort(seen, local["rows"], passed_over["content"])

    def _events(self, entries: _Entries, devices: np.ndarray, limit: int) -> Arrays:
        places, real = padded_places(entries.offsets[devices], entries.offsets[devices + 1], limit)
        rows, counts, moments, domains = (take_padded(c, places, real) for c in entries.columns)
        return {
            "rows": rows,
            "content": self._views.dense(take_padded(self._packed, rows, real)),
            "counts": counts,
            "ages": relative_ages(moments, real),
            "domains": domains,
        }


class _Entries:
    def __init__(self, entries: pl.DataFrame, devices: int, gates: int) -> None:
        # Domains take turns, newest first, so that a limit never cuts off a whole domain. The
        # hash keeps it from favouring any ids where nothing else tells events apart.
        entries = (
            entries.with_columns(luck=hash_text(entries["item_id"]))
            .sort("moment", "position", "count", "luck", "item_id", descending=True)
            .with_columns(turn=pl.int_range(pl.len()).over("device", "domain"))
            .sort("device", "turn", "domain")
        )
        gate = pl.col("domain").rank("dense").over("device").cast(pl.Int64).clip(1, gates) - 1
        self.offsets = offsets_of(entries["device"].to_numpy(), devices)
        self.columns = [c.to_numpy() for c in entries.select("row", "count", "moment", gate)]


def moment_of_events(target: str) -> pl.Expr:
    """For the rows of a shard: the time, or else the position, or zero.

    Beside dated events, an undated one counts as the oldest on its side, local or target.
    """
    time = pl.col("time")
    oldest = time.min().over("user_id", pl.col("domain") == target)
    return pl.coalesce(time, oldest, pl.col("position"), 0.0)


def adaptation_inputs(
    cohort: Cohort, features: np.ndarray, lengths: np.ndarray, views: Views, sizes: Sizes
) -> Arrays:
    """`features`, [devices, items], holds slates of these `lengths`.

    The negatives are what the person passed over, then items spread over the slate. Adaptation
    always starts from zeros, as it did in meta-learning.
    """
    spread = np.arange(sizes.negatives) * lengths[:, None] // sizes.negatives
    packed = np.take_along_axis(features, spread, axis=1)["content"]
    negatives = views.dense(packed * (lengths > 0)[:, None, None])
    shown = cohort.passed_over.any(axis=-1)
    negatives[:, : shown.shape[1]][shown] = cohort.passed_over[shown]
    state = np.zeros((len(negatives), sizes.state), np.float32)
    return cohort.seen | {"state": state, "negatives": negatives}


def scoring_inputs(
    cohort: Cohort, states: np.ndarray, features: np.ndarray, trust: float, views: Views
) -> Arrays:
    """The correction goes on top of the first step's score. The slate's own order already
    reflects the device's reports, and would count the same local events twice."""
    return cohort.seen | {
        "state": states,
        "slate_content": views.dense(features["content"]),
        "slate_statistics": features["statistics"].astype(np.float32),
        "slate_scores": features["raw_score"].copy(),
        "trust": np.array([trust], np.float32),
    }
