"""Items and profiles: one row for each key, with every attribute as text."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import polars as pl

from decocdr_ray.data.files import InputFile
from decocdr_ray.data.rows import Kept, with_keys
from decocdr_ray.data.values import as_text


def read_attributes(files: Sequence[InputFile], keys: Sequence[str], kind: str) -> Kept:
    """The files as one table sorted by `keys`, which come first; the attributes follow by name."""
    tables = [pl.DataFrame(schema=dict.fromkeys(keys, pl.String))]
    dropped: Counter[str] = Counter()
    for file in files:
        for batch in file.read(partial(_clean, keys=keys, kind=kind)):
            tables.append(batch.rows)
            dropped += batch.dropped
    table = pl.concat(tables, how="diagonal")
    attributes = sorted(set(table.columns) - set(keys))
    merged = _merge_repeats(table[[*keys, *attributes]], keys, kind)
    return Kept(merged.rows.sort(keys), dropped + merged.dropped)


def target_catalogue(items: pl.DataFrame, target: str, used_ids: pl.Series) -> pl.DataFrame:
    """The target's items, described or only used, with the columns that they have values in."""
    described = items.filter(pl.col("domain") == target).drop("domain")
    only_used = used_ids.unique().to_frame("item_id").join(described, on="item_id", how="anti")
    catalogue = pl.concat([described, only_used], how="diagonal").sort("item_id")
    return pl.DataFrame([column for column in catalogue if column.count()])


def _clean(batch: pl.DataFrame, keys: Sequence[str], kind: str) -> Kept:
    rows, dropped = with_keys(batch, keys, kind)
    return Kept(pl.DataFrame([as_text(column) for column in rows]), dropped)


def _merge_repeats(table: pl.DataFrame, keys: Sequence[str], kind: str) -> Kept:
    """Rows with one key fill each other's gaps. Where they disagree, the row that sorts first
    wins, so that the order of files and rows doesn't matter."""
    repeated = table.select(keys).is_duplicated()
    if not repeated.any():
        return Kept(table, Counter())
    repeats = table.filter(repeated).sort(pl.all(), nulls_last=True)
    values = pl.exclude(keys).drop_nulls()
    merged = repeats.group_by(keys).agg(values.first())
    variety = repeats.group_by(keys).agg(values.n_unique()).drop(keys)
    dropped = Counter(
        {
            f"repeated {kind}": repeats.height - merged.height,
            f"conflicting values of repeated {kind}": sum(
                int((counts.clip(1) - 1).sum()) for counts in variety
            ),
        }
    )
    return Kept(pl.concat([table.filter(~repeated), merged]), +dropped)
