import gzip
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.data.events import clean_events
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.schema import EVENT_KEYS
from decocdr_ray.data.users import read_user_ids
from decocdr_ray.errors import DecocdrError

HEADER = "user_id,item_id,domain"
CLEAN = f"{HEADER},timestamp\nu1,i1,shop,10\nu2,i2,news,20\n"


def read(path):
    batches = list(InputFile.open(path, EVENT_KEYS).read(clean_events))
    assert not any(batch.dropped for batch in batches)
    return pl.concat(batch.rows for batch in batches)


def refused(path, cause):
    return pytest.raises(DecocdrError, match=rf"\A{re.escape(path)}: .*{cause}.*\Z")


@pytest.mark.parametrize(
    ("content", "ending"),
    [
        pytest.param("\ufeff" + CLEAN, ".csv", id="bom"),
        pytest.param(CLEAN.replace("\n", "\r\n"), ".CSV", id="crlf"),
        pytest.param(CLEAN.replace("user_id,item_id", " User ID ,ITEM_ID"), ".csv", id="header"),
        pytest.param("\n" + CLEAN.replace("\n", "\n\n,,,\n \n,\n"), ".csv", id="empty rows"),
        pytest.param(CLEAN.replace("\n", ",,\n"), ".csv", id="unnamed columns"),
        pytest.param(CLEAN.replace("u1", '"u1"').rstrip(), ".csv", id="quotes"),
        pytest.param(gzip.compress(CLEAN.encode()), ".csv.gz", id="gzip"),
        pytest.param(pl.read_csv(CLEAN.encode()), ".parquet", id="parquet"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(write_file, content, ending):
    assert read(write_file(content, ending)).rows() == [
        ("u1", "i1", 10, None, True, "shop"),
        ("u2", "i2", 20, None, True, "news"),
    ]


def test_ids_stay_as_typed_even_after_a_long_run_of_integers(write_file):
    ids = [*map(str, range(1000, 400_000)), "007", "7", "7.0", "NA", "null", "1e5", " 7"]
    assert read_user_ids(write_file("\n".join(["user_id", *ids]))) == ids


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(ids=st.lists(st.text('07e ,"\n\r\\NAé', min_size=1).filter(str.strip), min_size=1))
def test_any_id_survives_both_formats_in_order_and_once(write_file, ids):
    table = pl.DataFrame({"user_id": ids})
    assert read_user_ids(write_file(table.write_csv())) == list(dict.fromkeys(ids))
    assert read_user_ids(write_file(table)) == list(dict.fromkeys(ids))


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series([7, 12]),
        pl.Series([7.0, float("nan"), 12.0]),
        pl.Series(["7", "12"], dtype=pl.Categorical),
        pl.Series([b"7", b"12"]),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_typed_parquet_ids_become_text(write_file, ids):
    assert read_user_ids(write_file(ids.to_frame("user_id"))) == ["7", "12"]


@pytest.mark.parametrize("value", [1.5, 2.0**60, [1, 2], b"\xff"])
def test_ids_with_no_faithful_text_are_refused(write_file, value):
    path = write_file(pl.DataFrame({"user_id": [value]}))
    with refused(path, "column user_id has"):
        read_user_ids(path)


def test_a_listed_user_without_an_id_is_refused(write_file):
    path = write_file("user_id,name\nu1,Ann\n,Bo\n")
    with refused(path, "no user_id"):
        read_user_ids(path)


def test_labels(write_file):
    labels = ["0", "0.0", "False", "1", "2.5", "TRUE", ""]
    path = write_file(f"{HEADER},label\n" + "".join(f"u,i,shop,{label}\n" for label in labels))
    assert read(path)["positive"].to_list() == [False] * 3 + [True] * 4
    typed = pl.read_csv(CLEAN.encode()).with_columns(label=pl.Series([False, True]))
    assert read(write_file(typed))["positive"].to_list() == [False, True]
    assert read(write_file(f"{HEADER},rating\nu,i,shop,0\n"))["positive"].to_list() == [True]


@pytest.mark.parametrize(
    ("column", "value"),
    [("timestamp", "soon"), ("position", "first"), ("label", "no"), ("label", "-1")],
)
def test_an_unreadable_value_names_file_column_and_value(write_file, column, value):
    path = write_file(f"{HEADER},{column}\nu,i,shop,1\nu,i,shop,{value}\n")
    with refused(path, f"column {column} has '{value}'"):
        read(path)


def test_a_padded_domain_does_not_become_another_domain(write_file):
    path = write_file(CLEAN + "u3,i3, shop,30\n")
    with refused(path, "' shop'"):
        read(path)


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param('u,i,shop,"open\nu,j,shop,x\n', id="to the end"),
        pytest.param('u,i,shop,"open\nu,j,shop,"closed"\nu,k,shop,x\n', id="to the next quote"),
        pytest.param('u,"open,shop,x\nu,j,shop,x\n', id="in the middle"),
        pytest.param('u,i,shop,"open\n' + "u,j,shop,x\n" * 600_000, id="past a block"),
    ],
)
def test_an_unclosed_quote_never_swallows_rows(write_file, rows):
    path = write_file(f"{HEADER},note\nu,i,shop,fine\n{rows}")
    with refused(path, "line 3 has an unclosed"):
        read(path)


def test_quoted_line_breaks_and_inch_marks_are_ordinary_text(write_file):
    path = write_file(f'{HEADER},note\nu,i,shop,"two\nlines"\nu,j,shop,5" nail\nu,k,shop,7" pan\n')
    assert read(path)["item_id"].to_list() == ["i", "j", "k"]


@pytest.mark.parametrize(
    ("content", "ending", "cause"),
    [
        (CLEAN, ".xlsx", "unknown format"),
        ("", ".csv", "Empty CSV file"),
        (CLEAN.replace("domain", "app"), ".csv", "missing column domain.*'app'"),
        (CLEAN.replace("timestamp", "User_Id"), ".csv", "user_id more than once"),
        (CLEAN.replace("timestamp", "*"), ".csv", "rename column"),
        (CLEAN + "u3,i3\n", ".csv", "Expected 4 columns, got 2"),
        (CLEAN.encode("utf-16"), ".csv", "UTF-8"),
        (CLEAN.replace("i1", "é").encode("latin-1"), ".csv", "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], ".csv.gz", "Truncated"),
        (CLEAN, ".parquet", "not a parquet file"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_check_names_the_file_and_the_cause_in_one_line(write_file, content, ending, cause):
    path = write_file(content, ending)
    with refused(path, cause):
        Logs((path,), (), (), "shop").check()


def test_check_covers_every_kind_of_file(write_file, tmp_path):
    events, other, absent = write_file(CLEAN), write_file("id\n1\n"), str(tmp_path / "absent.csv")
    with refused(absent, "no such file"):
        Logs((events, absent), (), (), "shop").check()
    with refused(str(tmp_path), "is a folder"):
        Logs((str(tmp_path),), (), (), "shop").check()
    with refused(events, "given twice"):
        Logs((events, events), (), (), "shop").check()
    with refused(other, "missing column domain, item_id"):
        Logs((events,), (other,), (), "shop").check()
    with refused(other, "missing column user_id"):
        Logs((events,), (), (other,), "shop").check()
