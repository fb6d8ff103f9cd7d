"""Timestamps as seconds since 1970 in UTC.

Each value is read by itself. A unit or a format inferred from a whole column would let local
rows change how a target row is read.
"""

import polars as pl

from decocdr_ray.data import dates
from decocdr_ray.data.settings import Reading
from decocdr_ray.data.values import as_numbers, as_text, refuse, unread

# As seconds, 1e10 is the year 2286; as milliseconds, 1e11 to 1e13 are the years 1973 to 2286.
_SECONDS_BELOW = 1e10
_MILLISECONDS = (1e11, 1e13)
_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_COMPACT_DATES = (1900_01_01, 2099_12_31)
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050
_DEFAULTS = Reading()


def as_seconds(
    column: pl.Series, reading: Reading = _DEFAULTS, domains: pl.Series | None = None
) -> pl.Series:
    """Read numbers, text, or Parquet dates and times."""
    if column.dtype in (pl.Datetime, pl.Date):
        microseconds = column.dt.epoch("us")
    elif reading.time_format:
        microseconds = dates.parse(as_text(column).str.strip_chars(), reading.time_format)
        refuse(column, unread(column, microseconds), f"data.time_format, {reading.time_format}")
    else:
        numbers = as_numbers(column)
        if not reading.time_unit:
            _refuse_numeric_dates(column, numbers, domains)
        microseconds = _from_numbers(numbers, reading.time_unit)
        if (left := unread(column, microseconds)).any():
            text = as_text(column).set(~left, None)
            microseconds = microseconds.fill_null(dates.parse_any(text, reading.day_first))
            refuse(
                column,
                unread(column, microseconds),
                "seconds or milliseconds since 1970, or a date such as 2024-01-31T18:30:00Z; "
                "for others set data.time_format or data.time_unit",
            )
    # NumPy divides exactly; Polars may multiply by the reciprocal, which moves the last bit.
    return pl.Series("time", microseconds.to_numpy() / 1e6, nan_to_null=True)


def _from_numbers(numbers: pl.Series, unit: str | None) -> pl.Series:
    number = pl.lit(numbers)
    by_size = (
        pl.when(number.abs() < _SECONDS_BELOW)
        .then(1e6)
        .when(number.abs().is_between(*_MILLISECONDS))
        .then(1e3)
    )
    microseconds = number * (_MICROSECONDS_IN[unit] if unit else by_size)
    # A stated unit that is too large gives years in the tens of thousands.
    plausible = microseconds.abs() < _SECONDS_BELOW * 1e6
    return pl.select(pl.when(plausible).then(microseconds).round().cast(pl.Int64)).to_series()


def _refuse_numeric_dates(column: pl.Series, numbers: pl.Series, domains: pl.Series | None) -> None:
    """20240131, and a spreadsheet's day 45322, are also numbers of seconds. A clock that starts
    at zero passes through such values, so they are refused only where a domain has no others."""
    if not (numbers <= _COMPACT_DATES[1]).any():
        return
    number = pl.col(numbers.name)
    day = number.cast(pl.Int64, strict=False).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    compact = (number.is_between(*_COMPACT_DATES) & day.is_not_null()) | number.is_null()
    are_dates = number.is_between(*_SPREADSHEET_DAYS).all() | compact.all()
    by_domain = are_dates if domains is None else are_dates.over(pl.lit(domains))
    refuse(
        column,
        numbers.to_frame().select(by_domain & number.is_not_null()).to_series(),
        "dates written as 2024-01-31, not as numbers; or set data.time_format or data.time_unit",
    )
