import bz2
import gzip

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.data.logs import Logs
from decocdr_ray.data.users import read_user_ids

from .reading import read, read_items, refused

HEADER = "user_id,item_id,domain"
CLEAN = f"{HEADER},timestamp\nu1,i1,shop,10\nu2,i2,news,20\n"
JSON_LINES = pl.read_csv(CLEAN.encode()).write_ndjson()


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
        pytest.param(CLEAN.replace("\n", "\r"), ".csv", id="cr"),
        pytest.param(CLEAN.replace("_id", "Id"), ".csv", id="camel case"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), ".csv", id="semicolons"),
        pytest.param(CLEAN.replace(",", ";").replace("\n", ";a, b\n"), ".csv", id="both"),
        pytest.param(CLEAN.replace(",", ", "), ".csv", id="spaces"),
        pytest.param(CLEAN.replace(",", "|"), ".txt", id="bars"),
        pytest.param("\ufeffÉvents, by user_id\n\n" + CLEAN, ".csv", id="title"),
        pytest.param("Events,,,\n,,,\n" + CLEAN, ".csv", id="a spreadsheet's title"),
        pytest.param(bz2.compress(CLEAN.replace(",", "\t").encode()), ".tsv.bz2", id="tabs"),
        pytest.param(pa.compress(CLEAN.encode(), "zstd", asbytes=True), ".csv.zst", id="zstd"),
        pytest.param(JSON_LINES, ".jsonl", id="json lines"),
        pytest.param("\ufeff" + JSON_LINES.replace("\n", "\r\n\n").strip(), ".json", id="bom json"),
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
@given(ids=st.lists(st.text('07e ;,"\n\r\\NAé', min_size=1).filter(str.strip), min_size=1))
def test_any_id_survives_every_format_in_order_and_once(write_file, ids):
    table = pl.DataFrame({"user_id": ids})
    assert read_user_ids(write_file(table.write_csv())) == list(dict.fromkeys(ids))
    semicolons = table.with_columns(n=1.5).write_csv(separator=";", decimal_comma=True)
    assert read_user_ids(write_file(semicolons)) == list(dict.fromkeys(ids))
    assert read_user_ids(write_file(table.write_ndjson(), ".jsonl")) == list(dict.fromkeys(ids))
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
def test_an_unreadable_value_names_file_line_column_and_value(write_file, column, value):
    path = write_file(f"{HEADER},{column}\nu,i,shop,1\nu,i,shop,{value}\n")
    with refused(path, f"line 3: column {column} has '{value}'"):
        read(path)


def test_a_padded_domain_does_not_become_another_domain(write_file):
    path = write_file(CLEAN + "u3,i3, shop,30\n")
    with refused(path, "line 4: .*' shop'"):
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
    with refused(path, "line 3: has an unclosed"):
        read(path)


def test_quoted_line_breaks_and_inch_marks_are_ordinary_text(write_file):
    path = write_file(f'{HEADER},note\nu,i,shop,"two\nlines"\nu,j,shop,5" nail\nu,k,shop,7" pan\n')
    assert read(path)["item_id"].to_list() == ["i", "j", "k"]


@pytest.mark.parametrize(
    ("content", "ending", "cause"),
    [
        (CLEAN, ".xlsx", "unknown format"),
        ("", ".csv", "is empty"),
        (CLEAN.replace("domain", "app"), ".csv", "missing column domain.*'app'"),
        (CLEAN.replace("timestamp", "User_Id"), ".csv", "user_id more than once"),
        (CLEAN + "u3,i3\n", ".csv", "line 4: expected 4 fields, got 2"),
        (CLEAN.encode("utf-16"), ".csv", "UTF-8"),
        (CLEAN.replace("i1", "é").encode("latin-1"), ".csv", "line 2: is not UTF-8"),
        (JSON_LINES + "\n{]\n", ".jsonl", "line 4: expected one JSON object"),
        (JSON_LINES.replace('"u2"', "[1]"), ".jsonl", "line 2: user_id is a list"),
        (JSON_LINES.replace("i2", "é").encode("latin-1"), ".jsonl", "line 2: is not UTF-8"),
        ("\n" + JSON_LINES.replace("20", '"soon"'), ".jsonl", "line 3: column timestamp"),
        (pl.read_csv(CLEAN.replace("20", "17e14").encode()), ".parquet", "row 2: column timestamp"),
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
    with refused(str(tmp_path), "has no file of a known format"):
        Logs((str(tmp_path),), (), (), "shop").check()
    with refused(events, "given twice"):
        Logs((events, events), (), (), "shop").check()
    with refused(other, "missing column domain, item_id"):
        Logs((events,), (other,), (), "shop").check()
    with refused(other, "missing column user_id"):
        Logs((events,), (), (other,), "shop").check()


def test_a_column_that_polars_would_take_for_a_pattern_is_refused(write_file):
    with refused(path := write_file("item_id,domain,*\na,shop,1\n"), "rename column"):
        read_items(path)


def test_lines_are_counted_past_titles_gaps_and_quoted_breaks(write_file):
    rows = f'Title\n\n{HEADER},label\n\nu,"two\nlines",shop,1\n,\n,,,\n,i,shop,x\nu,i,shop,x\n'
    with refused(path := write_file(rows.replace("\n", "\r\n")), "line 10: column label"):
        read(path)


def test_json_values_stay_as_typed_whatever_the_other_rows_hold(write_file):
    ids = ["7", '"007"', "1e5", "1.50", "true", str(2**70)]
    for rows in (ids, ids[:1], ids[-1:]):
        path = write_file("".join(f'{{"user_id": {each}}}\n' for each in rows), ".jsonl")
        assert read_user_ids(path) == [each.strip('"') for each in rows]


def test_a_json_key_may_first_appear_late_and_in_another_spelling(write_file):
    late = '{"userId": "u", "item_id": "i", "domain": "shop", "Label": false}'
    events = read(write_file(JSON_LINES * 600 + late, ".jsonl"))
    assert events.filter(positive=False)["user_id"].to_list() == ["u"]


def test_other_names_no_header_other_encodings_and_words_for_nothing(write_file):
    expected = read(write_file(CLEAN.replace("i1", "é").replace("20", "")))
    own = CLEAN.replace("i1", "é").replace("20", "n/a")
    rows = own.partition("\n")[2]
    for content, settings_ in [
        (own.replace("user_id", "Customer No"), {"columns": {"user_id": "customer no"}}),
        (rows, {"header": [*HEADER.split(","), "timestamp"]}),
        (own.replace(",", "~"), {"separator": "~"}),
        (own.encode("utf-16"), {"encoding": "utf-16"}),
        (own.encode("cp1252"), {"encoding": "cp1252"}),
    ]:
        assert read(write_file(content), missing=["n/a"], **settings_).equals(expected)


def test_a_mapped_column_wins_over_one_with_the_products_name(write_file):
    path = write_file(f"{HEADER},sku\nu,row-1,shop,a\nu,row-2,shop,\n")
    events = read(path, {"events without item_id": 1}, columns={"item_id": "sku"})
    assert events["item_id"].to_list() == ["a"]


def test_a_rating_below_the_threshold_is_a_negative(write_file):
    path = write_file(
        f"{HEADER},rating,label\nu,a,shop,3.5,\nu,b,shop,4,\nu,c,shop,,\nu,d,shop,5,0"
    )
    assert read(path, min_rating=4)["positive"].to_list() == [False, True, True, False]


@pytest.mark.parametrize("separator", [";", "\t", ","])
def test_decimal_commas_give_the_clean_files_text(write_file, separator):
    items = pl.DataFrame(
        {
            "item_id": ["1,5", "b"],
            "domain": "shop",
            "title": ["Hat, red", "2,5 kg"],
            "price": ["12.5", "1234.75"],
            "lon": ["-73.9771", "0.125"],
        }
    )
    local = items.with_columns(
        price=pl.Series(["12,5", "1.234,75"]), lon=pl.Series(["-73,9771", "0,125"])
    )
    rows, counted = read_items(write_file(local.write_csv(separator=separator)))
    assert rows.equals(items[rows.columns])
    assert counted == {
        f"values of {name} rewritten as plain numbers": 2 for name in ("price", "lon")
    }


@pytest.mark.parametrize(
    ("separator", "decimal", "price"),
    [(";", None, "1.234"), ("\t", ",", "1.234"), (";", ".", "1234"), ("\t", None, "1,234")],
)
def test_a_comma_before_three_digits_is_not_guessed_from_other_rows(
    write_file, separator, decimal, price
):
    content = "item_id;domain;price\na;shop;1,234\nb;news;2,5\n".replace(";", separator)
    rows, counted = read_items(write_file(content), decimal=decimal)
    assert rows.filter(domain="shop")["price"].item() == price
    assert any("set data.decimal" in reason for reason in counted) == (price == "1,234")


def test_the_header_of_a_second_file_joined_on_is_no_event(write_file):
    assert read(write_file(CLEAN * 2), {"repeated headers": 1}).height == 4


FLOATS = f"{HEADER}\n7.0,1.0,shop\n,2.0,shop\n-8.0,10.0,shop\n"


def test_a_column_of_ids_saved_as_floats_is_refused_until_the_settings_say_how(write_file):
    path, lacking = write_file(FLOATS), {"events without user_id": 1}
    with refused(path, "line 2: column user_id has '7.0'.*differs from 7; set data.float_ids"):
        read(path)
    with refused(path, "line 2: column user_id has '7.0'"):
        read_user_ids(path)
    assert read(path, lacking, float_ids=False)["user_id"].to_list() == ["7.0", "-8.0"]
    rewritten = {
        "values of user_id such as 7.0 read as 7": 2,
        "values of item_id such as 7.0 read as 7": 3,
    }
    events = read(path, rewritten | lacking, float_ids=True)
    assert events["user_id", "item_id"].rows() == [("7", "1"), ("-8", "10")]


def test_only_what_a_float_column_writes_loses_its_point(write_file):
    ids = ["7.0", "007.0", "v1.0", "1.2.0", "7.50"]
    path = write_file(pl.DataFrame({"user_id": ids}).write_ndjson(), ".jsonl")
    assert read_user_ids(path, float_ids=True) == ["7", *ids[1:]]


def test_ids_that_may_be_respellings_stay_as_typed_and_are_counted(write_file):
    counted = {
        "values of user_id that keep the spaces around them": 1,
        "values of user_id such as 7.0 kept apart from 7 (set data.float_ids)": 1,
    }
    path = write_file(f"{HEADER}\n7,i,shop\n7.0,i,news\n7 ,i,news\n")
    assert read(path, counted)["user_id"].to_list() == ["7", "7.0", "7 "]


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}\n1,2,shop\nTotal,2,shop\n",
        f"{HEADER}\nGrand Total,2,shop\n1,2,shop\n",
        f"timestamp,{HEADER}\n5,1,2,shop\nTOTAL,1,2,shop\n",
    ],
)
def test_a_row_of_totals_is_no_event(write_file, content):
    events = read(write_file(content), {"rows of totals (see data.totals)": 1})
    assert events["user_id"].to_list() == ["1"]


def test_total_can_still_be_a_user_an_item_or_a_brand(write_file):
    path = write_file(f"{HEADER}\nTotal,i,shop\nu,Total,shop\n")
    assert read(path, totals=[]).height == 2
    assert read_user_ids(path) == ["Total", "u"]
    assert read_items(write_file("brand,item_id,domain\nTotal,Total,shop\n")).rows.height == 1


def test_money_and_minus_signs_as_spreadsheets_show_them(write_file):
    prices = {"$1,234.50": "1234.50", "12,5\u00a0€": "12.5", "-£3": "-3", "\u22124.5": "-4.5"}
    cells = [*prices, "$5 off", "$5 - $9"]
    items = pl.DataFrame({"item_id": [*"abcdef"], "domain": "shop", "price": cells})
    rows, counted = read_items(write_file(items.write_csv()))
    assert rows["price"].to_list() == [*prices.values(), *cells[-2:]]
    assert counted["values of price with a currency or a long minus made plain"] == 4


def test_a_point_before_three_digits_between_semicolons_is_pointed_out(write_file):
    path = write_file("user_id;item_id;domain;position\nu;i;shop;1.400\n")
    reason = "values of position such as 1.234 read as a fraction (set data.decimal)"
    assert read(path, {reason: 1})["position"].item() == 1.4
    rewritten = {"values of position rewritten as plain numbers": 1}
    assert read(path, rewritten, decimal=",")["position"].item() == 1400


def test_spaces_around_an_attribute_and_the_form_of_its_accents_make_no_difference(write_file):
    path = write_file("item_id,domain,city\na,shop, Köln \nb,shop,Ko\u0308ln\n")
    assert read_items(path).rows["city"].to_list() == ["Köln"] * 2


def test_a_bare_list_of_users_is_told_what_it_lacks(write_file):
    with refused(path := write_file("ann\nbo\n", ".txt"), "user_id .put that name above the ids"):
        read_user_ids(path)


def test_a_space_after_each_separator_leaves_quotes_working(write_file):
    header = '"user_id", "item_id", domain\n'
    file = write_file(f'{header}"u", "5"" disk", shop\n{header}v, 7", "shop"\n')
    events = read(file, {"repeated headers": 1})
    assert events["item_id", "domain"].rows() == [('5" disk', "shop"), ('7"', "shop")]


def test_an_id_that_no_request_could_hold_is_refused(write_file):
    file = write_file("user_id,item_id,domain\nu,i,shop\nu\0,i,shop\n")
    with refused(file, "line 3: column user_id .*without a NUL"):
        read(file)
