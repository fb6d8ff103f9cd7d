"""Which rows of a batch are kept, and the count of those that aren't."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from decocdr_ray.data.values import as_ids, as_text


class Kept(NamedTuple):
    rows: pl.DataFrame
    dropped: Counter[str]
    """How much was left out, by reason."""


def with_keys(batch: pl.DataFrame, keys: Sequence[str], kind: str) -> Kept:
    """The rows that have all their `keys`, with those as text. Empty rows aren't counted."""
    batch = batch.with_columns(as_ids(batch[key]) for key in keys)
    dropped: Counter[str] = Counter()
    for key in keys:
        if batch[key].has_nulls():
            without = batch.filter(pl.col(key).is_null())
            if count := _count_filled(without):
                dropped[f"{kind} without {key}"] = count
            batch = batch.drop_nulls(key)
    return Kept(batch, dropped)


def _count_filled(rows: pl.DataFrame) -> int:
    filled = [
        (as_text(column) if column.dtype == pl.String else column).is_not_null() for column in rows
    ]
    return pl.DataFrame(filled).select(pl.any_horizontal(pl.all()).sum()).item()
