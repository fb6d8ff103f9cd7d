"""Which rows of a batch are kept, and the count of those that aren't."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from decocdr_ray.data.schema import Role
from decocdr_ray.data.values import as_ids, as_text
from decocdr_ray.errors import DecocdrError


class Kept(NamedTuple):
    rows: pl.DataFrame
    dropped: Counter[str]
    """How much was left out or changed, by reason."""


def with_columns(batch: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The batch, with empty columns for the names that it lacks."""
    absent = [name for name in names if name not in batch.columns]
    return batch.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)


def in_domains(batch: Kept, domains: Sequence[str], role: Role) -> Kept:
    """The rows of these domains, or all if there are none."""
    if not domains or "domain" not in role.keys:
        return batch
    rows = batch.rows.filter(pl.col("domain").is_in(domains))
    others = Counter({f"{role.name} outside data.domains": batch.rows.height - rows.height})
    return Kept(rows, batch.dropped + others)


def with_keys(batch: pl.DataFrame, role: Role) -> Kept:
    """The rows that have all their keys, with those as text. Empty rows aren't counted."""
    batch = with_columns(batch, role.keys)
    batch = batch.with_columns(as_ids(batch[key]) for key in role.keys)
    dropped: Counter[str] = Counter()
    for key in role.keys:
        if batch[key].has_nulls():
            without = batch.filter(pl.col(key).is_null())
            if count := _count_filled(without):
                dropped[f"{role.name} without {key}"] = count
            batch = batch.drop_nulls(key)
    return Kept(batch, dropped)


def with_all_keys(batch: pl.DataFrame, role: Role) -> Kept:
    """The same for a file in which a row that lacks a key is an error."""
    if (kept := with_keys(batch, role)).dropped:
        raise DecocdrError(f"has no {' or no '.join(role.keys)}")
    return kept


def _count_filled(rows: pl.DataFrame) -> int:
    filled = [
        (as_text(column) if column.dtype == pl.String else column).is_not_null() for column in rows
    ]
    return pl.DataFrame(filled).select(pl.any_horizontal(pl.all()).sum()).item()
