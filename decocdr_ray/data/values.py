"""Columns of any type as ids, text, numbers and labels. A value is read right or refused."""

import polars as pl

from decocdr_ray.data import limits
from decocdr_ray.errors import DecocdrError

# Up to here a 64-bit float holds every whole number.
_EXACT = 2**53


def refuse(column: pl.Series, wrong: pl.Series, expected: str) -> None:
    """Raise an error that names the first value of `column` where `wrong` is true."""
    if wrong.any():
        value = str(column.filter(wrong)[0])[:60]
        raise DecocdrError(f"column {column.name} has {value!r}; expected {expected}")


def as_text(column: pl.Series) -> pl.Series:
    """Text as it was typed. Blank values and a float column's NaN are null."""
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join(" ")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_nested() or column.dtype == pl.Duration:
        raise _wrong_type(column)
    try:
        text = column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise _wrong_type(column) from None
    blank = text.str.strip_chars_start() == ""
    return text.set(blank.fill_null(False), None) if blank.any() else text


def as_ids(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        raise _wrong_type(column)
    if column.dtype.is_float():
        # pandas turns integer ids into floats as soon as one is missing.
        column = column.fill_nan(None)
        exact = _EXACT if column.dtype == pl.Float64 else 2**24
        refuse(column, (column != column.floor()) | (column.abs() >= exact), "text or an integer")
        column = column.cast(pl.Int64)
    ids = as_text(column)
    if (ids.str.len_bytes() > limits.ID_CHARACTERS).any():
        too_long = ids.str.len_chars() > limits.ID_CHARACTERS
        refuse(ids, too_long, f"at most {limits.ID_CHARACTERS} characters")
    # No request may hold one, so such a user could never be erased.
    refuse(ids, ids.str.contains("\0", literal=True), "text without a NUL character")
    if column.name == "domain":
        # " shop" would otherwise pass for a local domain beside the target "shop".
        names = ids.unique().sort()
        refuse(names, names != names.str.strip_chars(), "a name with no spaces around it")
        check_domains(len(names))
    return ids


def check_domains(count: int) -> None:
    if count > limits.DOMAINS:
        raise DecocdrError(f"there are more domains than the limit of {limits.DOMAINS:,}")


def as_numbers(column: pl.Series) -> pl.Series:
    """Floats, null where the value is missing or is not a number."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        column = as_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() > column.null_count():
        numbers = column.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers.fill_nan(None)


def unread(column: pl.Series, result: pl.Series) -> pl.Series:
    """Where `column` holds a value and `result` has none."""
    if result.null_count() == column.null_count():
        return pl.repeat(False, len(column), eager=True)
    return result.is_null() & as_text(column).is_not_null()


def as_exact_numbers(column: pl.Series) -> pl.Series:
    numbers = as_numbers(column)
    refuse(column, unread(column, numbers) | (numbers.abs() >= _EXACT), "a number below 2^53")
    return numbers


def as_positive(labels: pl.Series) -> pl.Series:
    """False for a label of 0 or false. A row without a label is an interaction, so true."""
    if not labels.dtype.is_numeric():
        words = as_text(labels).str.strip_chars().str.to_lowercase()
        numbers = as_numbers(words.replace({"true": "1", "false": "0"}))
    else:
        numbers = as_numbers(labels)
    # -1 usually means "no", but may mean "unknown": reading it as a click would be the worst.
    refuse(labels, unread(labels, numbers) | (numbers < 0), "0, a positive number, true or false")
    return (numbers != 0).fill_null(True)


def _wrong_type(column: pl.Series) -> DecocdrError:
    return DecocdrError(f"column {column.name} has type {column.dtype}; save it as text")
