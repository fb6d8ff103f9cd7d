"""Timestamps as seconds since 1970 in UTC.

Each value is read by itself. A unit or a format inferred from a whole column would let local
rows change how a target row is read.
"""

import polars as pl

from decocdr_ray.data.values import as_numbers, as_text, refuse, unread

# As seconds, 1e10 is the year 2286; as milliseconds, 1e11 to 1e13 are the years 1973 to 2286.
_SECONDS_BELOW = 1e10
_MILLISECONDS = (1e11, 1e13)
_COMPACT_DATES = (1900_01_01, 2099_12_31)
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050

_ISO_FORMATS = (
    *(
        f"{moment}{zone}"
        for moment in ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y%m%dT%H%M%S%.f")
        for zone in ("%#z", "")
    ),
    "%Y-%m-%d",
)


def as_seconds(column: pl.Series) -> pl.Series:
    """Read numbers of seconds or milliseconds, ISO 8601 text, or Parquet dates and times."""
    if column.dtype in (pl.Datetime, pl.Date):
        microseconds = column.dt.epoch("us")
    else:
        numbers = as_numbers(column)
        _refuse_numeric_dates(column, numbers)
        microseconds = _from_numbers(numbers)
        if unread(column, microseconds).any():
            microseconds = _fill_from_iso(microseconds, as_text(column))
            refuse(
                column,
                unread(column, microseconds),
                "seconds or milliseconds since 1970, or ISO 8601 such as 2024-01-31T18:30:00Z",
            )
    # NumPy divides exactly; Polars may multiply by the reciprocal, which moves the last bit.
    return pl.Series("time", microseconds.to_numpy() / 1e6, nan_to_null=True)


def _from_numbers(numbers: pl.Series) -> pl.Series:
    number = pl.lit(numbers)
    per_unit = (
        pl.when(number.abs() < _SECONDS_BELOW)
        .then(1e6)
        .when(number.abs().is_between(*_MILLISECONDS))
        .then(1e3)
    )
    return pl.select((number * per_unit).round().cast(pl.Int64)).to_series()


def _fill_from_iso(microseconds: pl.Series, text: pl.Series) -> pl.Series:
    # Asking for four digits keeps 01-02-24 from being read as the year 1.
    text = text.str.strip_chars().str.extract(r"^(\d{4}.*)")
    text = text.str.strip_suffix(" UTC").str.replace(" ", "T", literal=True)
    for format_ in _ISO_FORMATS:
        if not (microseconds.is_null() & text.is_not_null()).any():
            break
        moments = text.str.to_datetime(format_, time_unit="us", strict=False, cache=False)
        microseconds = microseconds.fill_null(moments.dt.epoch("us"))
    return microseconds


def _refuse_numeric_dates(column: pl.Series, numbers: pl.Series) -> None:
    """20240131, and a spreadsheet's day 45322, are also numbers of seconds. A clock that starts
    at zero passes through such values, so they are refused only when there are no others."""
    given = numbers.drop_nulls()
    are_dates = given.is_between(*_SPREADSHEET_DAYS).all()
    if given.is_between(*_COMPACT_DATES).all():
        dates = given.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        are_dates = not dates.has_nulls()
    if are_dates:
        refuse(column, numbers.is_not_null(), "dates written as 2024-01-31, not as numbers")
