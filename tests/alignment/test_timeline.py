from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.alignment.timeline import DAY, export_timeline
from decocdr_ray.errors import DecocdrError


def log(visits, times=None):
    return pl.DataFrame(visits, ["user_id", "item_id"], orient="row").with_columns(
        time=pl.Series(times or range(1, len(visits) + 1), dtype=pl.Float64), positive=True
    )


VISITS = st.lists(st.tuples(st.sampled_from("aaaabbcdefg"), st.sampled_from("xy")), min_size=1)


@settings(derandomize=True, deadline=None)
@given(VISITS, st.integers(1, 5))
def test_the_export_keeps_the_most_events_at_which_nobody_dominates(visits, visitors):
    events = log(visits)
    exported = export_timeline(events, visitors, "shop").table()
    assert exported.equals(export_timeline(events.reverse(), visitors, "shop").table())
    assert exported.columns == ["item_id", "timestamp"]
    kept = [visits[time - 1] for time in exported["timestamp"]]
    assert [item for _, item in kept] == exported["item_id"].to_list()
    for item in "xy":
        before, after = (Counter(u for u, i in each if i == item) for each in (visits, kept))
        capped = (Counter({u: min(n, cap) for u, n in before.items()}) for cap in range(1, 200))
        fair = [c for c in capped if max(c.values(), default=0) * visitors <= c.total()]
        assert after == (fair[-1] if fair else Counter())


def test_negatives_and_undated_events_count_for_nothing():
    events = log([(user, "x") for user in "abcde"], [1, 2, 3, 4, None])
    assert len(export_timeline(events, 4, "shop")) == 4
    assert len(export_timeline(events, 5, "shop")) == 0
    assert len(export_timeline(events.with_columns(positive=pl.col("time") > 1), 4, "shop")) == 0


def test_ties_are_in_the_order_of_items_not_of_users():
    events = log([("a", "z"), ("b", "y"), ("c", "x")], [7.1, 7.2, 7.3])
    assert export_timeline(events, 1, "shop").table().rows() == [("x", 7), ("y", 7), ("z", 7)]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([None, None], "shop: has no timestamps"),
        ([DAY, 5 * DAY], "whole days only"),
        ([DAY + 5 * 3600, 200 * DAY + 4 * 3600], "whole days only"),  # New York's midnights
    ],
)
def test_logs_without_a_time_of_day_are_refused(times, message):
    with pytest.raises(DecocdrError, match=message):
        export_timeline(log([("a", "x"), ("b", "x")], times), 1, "shop")
