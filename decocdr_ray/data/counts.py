"""What the sharding tasks count, and the summary that it adds up to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec
import numpy as np
import polars as pl

from decocdr_ray.data.logs import LogFiles, Logs


class DomainSummary(msgspec.Struct, frozen=True):
    users: int
    shared_users: int
    """Those who are in the target too. For the target, or without one: in any other domain."""
    negatives: int
    undated: int
    first_time: float | None
    last_time: float | None
    described_items: int


class ShardSummary(msgspec.Struct, frozen=True):
    """What was read. It counts local rows too, so it doesn't belong in the cloud's folder."""

    events: dict[str, int]
    """Rows kept, by domain."""
    users: int
    target_users: int
    target_items: int
    dropped: dict[str, int]
    """What was left out or changed, by reason."""
    undescribed_items: int = 0
    """Target items that are in the events but in no item file."""
    ignored_columns: list[str] = []
    """Columns of the event files that nothing reads."""
    domains: dict[str, DomainSummary] = {}
    warnings: list[str] = []


@dataclass
class Counts:
    """One task's share of the summary."""

    events: Counter[str] = field(default_factory=Counter)
    """Rows read, before repeats are removed."""
    described: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    batches: list[str] = field(default_factory=list)
    domains: list[dict[str, Any]] = field(default_factory=list)
    failures: int = 0
    target_positives: int = 0
    users: int = 0
    target_items: int = 0
    undescribed_items: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


Task = Callable[[], Counts]
TaskRunner = Callable[[Sequence[Task]], list[Counts]]


def count_users(events: pl.DataFrame, target: str) -> Counts:
    """A shard's figures, from its rows sorted by user. No user is in two, so they add up."""
    user, domain = events["user_id"].rle_id().to_numpy(), events["domain"]
    first = np.diff(user, prepend=-1) > 0

    def any_of_user(rows: np.ndarray) -> np.ndarray:
        return np.bincount(user, rows)[user] > 0

    # Runs of rows stand in for a grouping by user, which would cost as much as the sort.
    changes = domain.ne_missing(domain.shift()).to_numpy()
    shared = any_of_user(changes & ~first)
    if target:
        shared &= any_of_user((domain == target).to_numpy())
    rows = events.select("domain", "time", "positive", user=user, shared=shared)
    return Counts(users=int(first.sum()), domains=[*map(_domain_row, rows.partition_by("domain"))])


def _domain_row(events: pl.DataFrame) -> dict[str, Any]:
    first, time = np.diff(events["user"].to_numpy(), prepend=-1) > 0, events["time"]
    return {
        "domain": events["domain"][0],
        "events": events.height,
        "users": int(first.sum()),
        "shared_users": int(events["shared"].filter(first).sum()),
        "negatives": events.height - events["positive"].sum(),
        "undated": time.null_count(),
        "first_time": time.min(),
        "last_time": time.max(),
    }


def summarise(counts: Counts, files: LogFiles, logs: Logs) -> ShardSummary:
    target, events, domains = logs.target, {}, {}
    for row in _by_domain(pl.DataFrame(counts.domains, infer_schema_length=None)).to_dicts():
        name = row.pop("domain")
        events[name] = row.pop("events")
        domains[name] = DomainSummary(**row, described_items=counts.described[name])
    warnings = [f"{path} was skipped: it is not a file of that kind" for path in files.skipped]
    warnings += [
        f"{where} domain {name!r}, which no event has"
        for where, names in (
            ("items have", counts.described),
            ("data.domains has", logs.settings.domains),
        )
        for name in sorted({*names} - domains.keys())
    ]
    warnings += [
        f"domain {name!r} shares no user with {repr(target) if target else 'another'}; are user "
        "and item columns swapped, or user ids spelled differently?"
        for name, domain in domains.items()
        if name != target and len(domains) > 1 and not domain.shared_users
    ]
    return ShardSummary(
        events=events,
        users=counts.users,
        target_users=domains[target].users if target else 0,
        target_items=counts.target_items,
        dropped=dict(sorted(counts.dropped.items())),
        undescribed_items=counts.undescribed_items,
        ignored_columns=files.ignored_columns(),
        domains=domains,
        warnings=warnings,
    )


def _by_domain(rows: pl.DataFrame) -> pl.DataFrame:
    sums = pl.col("events", "users", "shared_users", "negatives", "undated").cast(pl.Int64).sum()
    times = pl.col("first_time").min(), pl.col("last_time").max()
    return rows.group_by("domain").agg(sums, *times).sort("domain")
