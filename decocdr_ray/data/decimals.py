"""Numbers in text files, written with a decimal comma or in groups of thousands."""

from collections import Counter

import polars as pl

from decocdr_ray.data.rows import Kept

_WITH_COMMA = r"^\s*[-+]?(\d+|[1-9]\d{0,2}([. \u00a0\u202f]\d{3})+),\d+([eE][-+]?\d+)?\s*$"
_GROUPED_BY_COMMAS = r"^\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?\s*$"
_GROUPED_BY_POINTS = r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*$"


def with_plain_numbers(rows: pl.DataFrame, stated_mark: str | None, separator: str) -> Kept:
    """Each value is judged by itself. `1,234` follows the stated mark, or else has a decimal
    comma between semicolons; otherwise it stays as typed."""
    counts: Counter[str] = Counter()
    for column in rows:
        if column.name == "domain" or column.name.endswith("_id"):
            continue
        if stated_mark != "," and not column.str.contains(",", literal=True).any():
            continue
        comma = column.str.contains(_WITH_COMMA).fill_null(False)
        grouped = column.str.contains(_GROUPED_BY_COMMAS).fill_null(False)
        if stated_mark == ".":
            comma &= False
        elif stated_mark == ",":
            comma |= column.str.contains(_GROUPED_BY_POINTS).fill_null(False)
        elif separator != ";":
            unclear = comma & grouped
            comma, grouped = comma & ~unclear, grouped & ~unclear
            reason = f"values of {column.name} such as 1,234 left as text (set data.decimal)"
            counts[reason] = int(unclear.sum())
        counts[f"values of {column.name} rewritten as plain numbers"] = int((comma | grouped).sum())
        plain = (
            pl.when(comma)
            .then(column.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True))
            .when(grouped)
            .then(column.str.replace_all(",", "", literal=True))
            .otherwise(column)
        )
        rows = rows.with_columns(plain)
    return Kept(rows, +counts)
