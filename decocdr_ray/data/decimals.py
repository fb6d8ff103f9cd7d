"""Numbers in text files as spreadsheets show them: with a decimal comma, in groups of thousands,
with a currency's symbol or a typographic minus."""

from collections import Counter

import polars as pl

from decocdr_ray.data.rows import Kept

_WITH_COMMA = r"^\s*[-+]?(\d+|[1-9]\d{0,2}([. \u00a0\u202f]\d{3})+),\d+([eE][-+]?\d+)?\s*$"
_GROUPED_BY_COMMAS = r"^\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?\s*$"
_GROUPED_BY_POINTS = r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*$"
_ONE_POINT = r"^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*$"
_SYMBOL = r"\p{Currency_Symbol}"
_MINUS = "\u2212"
_DRESSED = rf"^\s*[-{_MINUS}]?({_SYMBOL}\s*)?-?[0-9][0-9.,\s]*{_SYMBOL}?\s*$"


def with_plain_numbers(rows: pl.DataFrame, stated_mark: str | None, separator: str) -> Kept:
    """Each value is judged by itself. `1,234` follows the stated mark, or else has a decimal
    comma between semicolons; otherwise it stays as typed."""
    counts: Counter[str] = Counter()
    for column in rows:
        if column.name == "domain" or column.name.endswith("_id"):
            continue
        if column.name not in ("timestamp", "position", "label", "review"):
            column, dressed = _undressed(column)
            counts[f"values of {column.name} with a currency or a long minus made plain"] = dressed
            rows = rows.with_columns(column)
        if stated_mark is None and separator == ";":
            reason = f"values of {column.name} such as 1.234 read as a fraction (set data.decimal)"
            counts[reason] = int(column.str.contains(_ONE_POINT).sum())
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


def _undressed(column: pl.Series) -> tuple[pl.Series, int]:
    if not (marked := column.str.contains(f"{_SYMBOL}|{_MINUS}")).any():
        return column, 0
    dressed = (marked & column.str.contains(_DRESSED)).fill_null(False)
    plain = column.str.replace_all(rf"\s*{_SYMBOL}\s*", "").str.replace(_MINUS, "-", literal=True)
    return plain.zip_with(dressed, column), int(dressed.sum())
