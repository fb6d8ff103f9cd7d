import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.data.schema import EVENT
from decocdr_ray.evaluation.splits import natural_cut, split_events

CUTS = ["time", "order", "domain-order", "last", "random"]
seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
moments = st.none() | st.integers(0, 9).map(float)
logs = st.lists(
    st.tuples(
        st.sampled_from(["007", "7", "NA"]),
        st.sampled_from("abcdef"),  # the same ids in both domains
        moments,
        moments,
        st.sampled_from([True, True, False]),
        st.sampled_from(["shop", "shop", "../x"]),
    ),
    min_size=1,
    max_size=40,
)


def table(rows):
    return pl.DataFrame(rows, EVENT, orient="row")


def taken(rows):
    return {(row[0], row[1]) for row in rows if row[4] and row[5] == "shop"}


@pytest.mark.parametrize("cut", CUTS)
@seeded
@given(rows=logs)
def test_the_truth_is_new_target_items_sliced_by_the_past(cut, rows):
    split = split_events(table(rows), "shop", cut, 0.4)
    known = taken(split.past.rows())
    assert set(split.past.rows()) <= set(rows)
    assert not split.truth.is_duplicated().any()
    for user, item, name in split.truth.rows():
        assert (user, item) in taken(rows) - known
        size = sum(owner == user for owner, _ in known)
        assert name == ("cold" if size == 0 else "sparse" if size <= 2 else "warm")
    if not split.unplaced:
        assert {row[:2] for row in split.truth.rows()} == taken(rows) - known
    assert not set(split.passed_over.rows()) & (known | {row[:2] for row in split.truth.rows()})


@pytest.mark.parametrize("cut", CUTS[:4])
@seeded
@given(rows=logs)
def test_no_event_at_or_after_a_held_out_one_is_visible(cut, rows):
    split = split_events(table(rows), "shop", cut, 0.4)
    timed = cut == "time" or (cut == "last" and natural_cut(table(rows), "shop") == "time")
    clock = 2 if timed else 3
    for user, item, _ in split.truth.rows():
        own = [row[clock] for row in rows if taken([row]) == {(user, item)}]
        first = min(moment for moment in own if moment is not None)
        for row in split.past.rows():
            if cut == "time" or (row[0] == user and (cut != "domain-order" or row[5] == "shop")):
                assert row[clock] < first


@pytest.mark.parametrize("cut", CUTS)
@seeded
@given(rows=logs, random=st.randoms())
def test_the_order_of_rows_changes_nothing(cut, rows, random):
    one = split_events(table(rows), "shop", cut, 0.4)
    other = split_events(table(random.sample(rows, len(rows))), "shop", cut, 0.4)
    assert one.truth.equals(other.truth)
    assert sorted(map(repr, one.past.rows())) == sorted(map(repr, other.past.rows()))


@pytest.mark.parametrize(
    ("cut", "held_out", "local"),
    [("time", "89", 7), ("order", "89", 8), ("domain-order", "89", 12), ("last", "9", 9)],
)
def test_each_cut_falls_where_it_says(cut, held_out, local):
    rows = [("u", str(n), 10.0 * n, 10.0 * n, True, "shop") for n in range(10)]
    rows += [("u", str(n), 10.0 * n + 5, 10.0 * n + 5, True, "news") for n in range(15)]
    split = split_events(table(rows), "shop", cut)
    assert split.truth["item_id"].to_list() == list(held_out)
    assert split.past.filter(domain="news").height == local


def test_an_undated_event_is_hidden_and_counted():
    rows = [("u", str(n), float(n), None, True, "shop") for n in range(10)]
    split = split_events(table([*rows, ("u", "x", None, None, True, "news")]), "shop")
    assert (split.unplaced, split.past["domain"].unique().to_list()) == (1, ["shop"])


def test_a_log_without_times_or_order_loses_a_random_share():
    events = table([("u", str(n), None, None, True, "shop") for n in range(2000)])
    first, second = (split_events(events, "shop", seed=seed).truth for seed in (0, 1))
    assert first.height == pytest.approx(400, abs=60)
    assert not first.equals(second)
