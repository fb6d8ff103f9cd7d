"""Items and profiles: one row for each key, with every attribute as text."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import polars as pl

from decocdr_ray.data.columns import check_width
from decocdr_ray.data.files import InputFile, errors_naming
from decocdr_ray.data.rows import Kept, in_domains, with_keys
from decocdr_ray.data.schema import Role
from decocdr_ray.data.values import as_text

_FOLDED_ROWS = 1_000_000


def read_attributes(files: Sequence[InputFile], role: Role, domains: Sequence[str]) -> Kept:
    """The files as one table sorted by its keys, which come first; attributes follow by name."""
    keys = role.keys
    table = pl.DataFrame(schema=dict.fromkeys(keys, pl.String))
    dropped: Counter[str] = Counter()
    rows_read, fold_at = 0, _FOLDED_ROWS
    for file in files:
        for batch in file.read(partial(_clean, role=role, domains=domains)):
            with errors_naming(file.name):
                check_width(len({*table.columns, *batch.rows.columns}))
            table = pl.concat([table, batch.rows], how="diagonal")
            dropped += batch.dropped
            rows_read += batch.rows.height
            # Where attributes come from an event log, memory must follow the items, not the log.
            if table.height > fold_at:
                table = table.unique()
                fold_at = _FOLDED_ROWS + 2 * table.height
    attributes = sorted(set(table.columns) - set(keys))
    merged, conflicts = _merge_repeats(table[[*keys, *attributes]], keys)
    dropped[f"repeated {role.name}"] = rows_read - merged.height
    dropped[f"conflicting values of repeated {role.name}"] = conflicts
    return Kept(merged.sort(keys), +dropped)


def target_catalogue(items: pl.DataFrame, target: str, used_ids: pl.Series) -> pl.DataFrame:
    """The target's items, described or only used, with the columns that they have values in."""
    described = items.filter(pl.col("domain") == target).drop("domain")
    only_used = used_ids.unique().to_frame("item_id").join(described, on="item_id", how="anti")
    catalogue = pl.concat([described, only_used], how="diagonal").sort("item_id")
    return pl.DataFrame([column for column in catalogue if column.count()])


def _clean(batch: pl.DataFrame, role: Role, domains: Sequence[str]) -> Kept:
    rows, dropped = in_domains(with_keys(batch, role), domains, role)
    # " Köln" and a Köln whose accent is a character of its own would be other categories.
    attributes = [as_text(column) for column in rows if column.name not in role.keys]
    tidied = (each.str.strip_chars().str.normalize("NFC") for each in attributes)
    return Kept(rows.with_columns(tidied), dropped)


def _merge_repeats(table: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, int]:
    """Rows with one key fill each other's gaps. Where they disagree, the row that sorts first
    wins, so that the order of files and rows doesn't matter. Also counts the values that lost."""
    repeated = table.select(keys).is_duplicated()
    if not repeated.any():
        return table, 0
    repeats = table.filter(repeated).sort(pl.all(), nulls_last=True)
    values = pl.exclude(keys).drop_nulls()
    merged = repeats.group_by(keys).agg(values.first())
    variety = repeats.group_by(keys).agg(values.n_unique()).drop(keys)
    conflicts = sum(int((counts.clip(1) - 1).sum()) for counts in variety)
    return pl.concat([table.filter(~repeated), merged]), conflicts
