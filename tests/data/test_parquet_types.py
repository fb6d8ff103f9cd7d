"""Parquet as Spark, BigQuery, DuckDB and pandas write it."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from decocdr_ray.data.formats import WHOLE
from decocdr_ray.data.formats.parquet import Parquet
from decocdr_ray.storage import Location

from .reading import read, read_items, refused

ID = "00112233-4455-6677-8899-aabbccddeeff"


@pytest.fixture
def parquet(tmp_path):
    def write(columns, **options):
        table = pa.table({"user_id": ["u"], "item_id": ["i"], "domain": ["shop"]} | columns)
        pq.write_table(table, tmp_path / "log.parquet", **options)
        return tmp_path / "log.parquet"

    return write


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pa.array([UUID(ID).bytes], pa.uuid()), ID),
        (pa.array([None], pa.uuid()), None),
        (pa.array([Decimal("7.50")], pa.decimal256(76, 2)), "7.50"),
        (pa.array(['["a"]'], pa.json_()), '["a"]'),
        (pa.array(["NA"]).dictionary_encode(), None),
    ],
)
def test_attributes_of_any_plain_type_become_text(parquet, values, text):
    assert read_items(parquet({"a": values}), missing=["NA"]).rows["a"].to_list() == [text]


def test_ids_in_a_dictionary_are_read_like_other_text(parquet):
    file = parquet({"user_id": pa.array(["7.0"]).dictionary_encode()})
    assert read(file, {"values of user_id such as 7.0 read as 7": 1}, float_ids=True)[0, 0] == "7"


@pytest.mark.parametrize(
    ("year", "zone", "int96"), [(2024, "+05:30", False), (2024, None, True), (9999, None, True)]
)
def test_times_keep_their_moment(parquet, year, zone, int96):
    moment = datetime(year, 1, 31, 18, tzinfo=UTC)
    column = pa.array([moment], pa.timestamp("us", zone))
    file = parquet({"timestamp": column}, use_deprecated_int96_timestamps=int96)
    assert read(file)["time"].to_list() == [moment.timestamp()]


def test_text_that_is_not_utf8_is_refused(parquet):
    file = parquet({"item_id": pa.array([b"K\xf6ln"]).view(pa.string())})
    with refused(file, "column item_id is damaged.*UTF8"):
        read(file)


def test_streaming_holds_one_row_group_and_not_the_file(tmp_path):
    path, numbers = tmp_path / "log.parquet", np.random.default_rng(0).random(4_000_000)
    pq.write_table(pa.table({"x": numbers}), path, 250_000, use_dictionary=False)
    before, blocks = (
        pa.total_allocated_bytes(),
        Parquet.open(Location.of(path)).blocks(WHOLE, lambda _: {"x": ["x"]}),
    )
    assert max(pa.total_allocated_bytes() - before for _ in blocks) < numbers.nbytes / 2
