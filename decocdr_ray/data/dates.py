"""Dates and times written as text. No two of the known spellings read one value differently."""

import polars as pl

from decocdr_ray.data.values import refuse

# Polars reads formats of a fixed width several times faster, so the commonest come first.
_COMMON = ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"]
_ISO = [
    f"{moment}{zone}"
    for moment in ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y%m%dT%H%M%S%.f")
    for zone in ("%#z", "")
]
_LOGGED = ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S %z"]
_CLEAR_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"),
]
_DAY_FIRST, _MONTH_FIRST = ["%d/%m/%Y", "%d-%m-%Y"], ["%m/%d/%Y", "%m-%d-%Y"]
_CLOCKS = [
    *("", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M:%S%.f %#z", " %H:%M", " %H:%M%#z"),
    *(" %I:%M:%S %p", " %I:%M %p"),
]
# The year 1000. Before it lies what 01-02-24 would be read as.
_EARLIEST = -30_610_224_000 * 10**6


def known_formats(day_first: bool | None) -> list[str]:
    orders = {None: _DAY_FIRST + _MONTH_FIRST, True: _DAY_FIRST, False: _MONTH_FIRST}[day_first]
    spelled = (day + clock for day in _CLEAR_DAYS + orders for clock in _CLOCKS)
    return list(dict.fromkeys([*_COMMON, *_ISO, *_LOGGED, *spelled]))


def parse(text: pl.Series, format_: str) -> pl.Series:
    """Microseconds since 1970, or null."""
    moments = text.str.to_datetime(format_, time_unit="us", strict=False, cache=False)
    microseconds = moments.dt.epoch("us")
    return microseconds.set((microseconds < _EARLIEST).fill_null(False), None)


def parse_any(text: pl.Series, day_first: bool | None) -> pl.Series:
    """Microseconds since 1970. It stops at the first value in no known spelling."""
    text = text.str.strip_chars().str.strip_suffix(" UTC").str.strip_suffix(" GMT")
    formats = known_formats(day_first)
    microseconds = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    while len(unread := text.filter(microseconds.is_null()).drop_nulls().head(1)):
        # Trying every format on one value is far cheaper than on all of them.
        format_ = next((each for each in formats if parse(unread, each).count()), None)
        if format_ is None:
            break
        formats.remove(format_)
        if day_first is None and format_.startswith((*_DAY_FIRST, *_MONTH_FIRST)):
            _refuse_ambiguous(text)
        microseconds = microseconds.fill_null(parse(text, format_))
    return microseconds


def _refuse_ambiguous(text: pl.Series) -> None:
    found = text.str.extract_groups(r"^(\d\d?)[-/](\d\d?)[-/]").struct.unnest().cast(pl.Int8)
    first, second = found.get_columns()
    refuse(
        text,
        (first <= 12) & (second <= 12) & (first != second),
        "a date whose day and month can be told apart; set data.day_first to true or false",
    )
