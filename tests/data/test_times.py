import re
import time
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.data import dates
from decocdr_ray.data.settings import Reading
from decocdr_ray.data.times import as_seconds
from decocdr_ray.errors import DecocdrError

MOMENT = datetime(2024, 1, 31, 18, 30, tzinfo=UTC)
SPELLINGS = [
    "1706725800",
    " 1706725800.0 ",
    "1706725800000",
    "2024-01-31T18:30:00Z",
    "2024-01-31T18:30:00",
    "2024-01-31 18:30",
    "2024-01-31 18:30:00.000000 UTC",
    "2024-01-31T20:30:00+02:00",
    "2024-01-31T13:30-0500",
    "20240131T183000Z",
    "2024-01-31 06:30 PM",
    "2024-01-31 20:30:00+02",
    "2024/01/31 18:30:00",
    "31.01.2024 18:30",
    "31/01/2024 18:30",
    "1/31/2024 6:30:00 PM",
    "31-Jan-2024 18:30",
    "January 31, 2024 6:30 PM",
    "Wed, 31 Jan 2024 18:30:00 GMT",
    "Wed Jan 31 19:30:00 +0100 2024",
]


def seconds(values, dtype=None, **settings):
    return as_seconds(pl.Series("timestamp", values, dtype=dtype), Reading(**settings)).to_list()


@pytest.fixture
def far_from_utc(monkeypatch):
    monkeypatch.setenv("TZ", "NZST-12")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("far_from_utc")
def test_every_spelling_gives_the_same_moment_alone_and_mixed():
    assert [seconds([text])[0] for text in SPELLINGS] == [MOMENT.timestamp()] * len(SPELLINGS)
    assert seconds(SPELLINGS) == [MOMENT.timestamp()] * len(SPELLINGS)


@pytest.mark.usefixtures("far_from_utc")
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_parquet_timestamps(unit, zone):
    moment = MOMENT if zone else MOMENT.replace(tzinfo=None)
    assert seconds([moment, None], pl.Datetime(unit, zone)) == [MOMENT.timestamp(), None]


def test_dates_are_midnight_and_blanks_are_missing():
    assert seconds(["1970-01-02", "", " ", None]) == [86_400, None, None, None]
    assert seconds([date(1970, 1, 2)]) == [86_400]
    assert seconds([5.0, float("nan")]) == [5, None]


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.integers(10**11, 9 * 10**12), st.integers(-12 * 60, 14 * 60))
def test_units_and_zones_agree_to_the_last_bit(milliseconds, offset):
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    iso = moment.astimezone(timezone(timedelta(minutes=offset))).isoformat()
    assert seconds([str(milliseconds), iso, "7"]) == [milliseconds / 1000] * 2 + [7]
    assert seconds([milliseconds]) == [milliseconds / 1000]


@pytest.mark.parametrize(
    "value",
    ["01/02/2024", "01-02-24", "2024-02-30", "2024-01-31 13:30 PM", "NA", "nan", "inf", "17e14"],
)
def test_an_unreadable_value_is_named(value):
    with pytest.raises(DecocdrError, match=re.escape(f"column timestamp has '{value}'")):
        seconds(["1706725800", value])


@pytest.mark.parametrize("day", [20240130, 45322.75])
def test_dates_written_as_numbers_are_not_taken_for_seconds(day):
    with pytest.raises(DecocdrError, match=str(day)):
        seconds([day, day + 1])
    assert seconds([day, 20249999]) == [day, 20249999]


def test_another_domains_seconds_do_not_excuse_dates_written_as_numbers():
    with pytest.raises(DecocdrError, match="20240130"):
        as_seconds(pl.Series("timestamp", [20240130, 5]), domains=pl.Series(["shop", "news"]))


def test_day_and_month_are_never_guessed_from_other_rows():
    with pytest.raises(DecocdrError, match=r"'01/02/1970'.*data\.day_first"):
        seconds(["31/01/1970", "01/02/1970"])
    assert seconds(["01/02/1970"], day_first=True) == [31 * 86_400]
    assert seconds(["01/02/1970"], day_first=False) == [86_400]
    with pytest.raises(DecocdrError, match="31/01/1970"):
        seconds(["31/01/1970"], day_first=False)


@pytest.mark.usefixtures("far_from_utc")
def test_a_stated_format_or_unit_holds_for_every_value():
    assert seconds([19700102, None], time_format="%Y%m%d") == [86_400, None]
    assert seconds(["31.01.24 18h30"], time_format="%d.%m.%y %Hh%M") == [MOMENT.timestamp()]
    assert seconds(["1706725800000000"], time_unit="us") == [MOMENT.timestamp()]
    assert seconds([45322], time_unit="s") == [45322]
    with pytest.raises(DecocdrError, match="time_format, %Y%m%d"):
        seconds(["1970-01-02"], time_format="%Y%m%d")
    with pytest.raises(DecocdrError, match="1706725800000"):
        seconds(["1706725800000"], time_unit="s")


@pytest.mark.parametrize("day_first", [True, False])
def test_no_two_formats_disagree_so_other_rows_cannot_change_a_date(day_first):
    formats = dates.known_formats(day_first)
    moments = pl.Series([1_012_525_323, 1_355_271_132, 1_706_725_800]) * 1000
    moments = moments.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Asia/Kolkata")
    texts = pl.concat(moments.dt.to_string(each.replace("%#z", "%:z")) for each in formats)
    readings = pl.DataFrame({each: dates.parse(texts, each) for each in formats})
    agreed = readings.select(pl.min_horizontal(pl.all()).eq(pl.max_horizontal(pl.all())))
    assert agreed.to_series().to_list() == [True] * len(texts)
