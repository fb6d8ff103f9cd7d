import tracemalloc
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.alignment import counting
from decocdr_ray.alignment.counting import count_together, sweep_here
from decocdr_ray.alignment.mining import mine_pairs
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.errors import DecocdrError

TIMES = st.dictionaries(
    st.sampled_from("abcdef"), st.lists(st.integers(-20, 60), min_size=1, max_size=15), min_size=1
)


def brute_force(anchor, follower, window):
    return Counter(
        (x, y)
        for x, times in anchor.items()
        for time in times
        for y, others in follower.items()
        if any(abs(other - time) <= window for other in others)
    )


def swept(anchor, follower, window, sweeper, least=1):
    found = count_together(anchor, follower, window, least, lambda c: c.together > 0, sweeper)
    names = zip(
        anchor.item_ids.gather(found.anchor), follower.item_ids.gather(found.follower), strict=True
    )
    counts = dict(zip(names, found.together.tolist(), strict=True))
    assert len(counts) == len(found.together)
    return counts


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TIMES, TIMES, st.integers(1, 25), st.integers(1, 200), st.integers(1, 3))
def test_the_sweep_equals_brute_force_wherever_spans_are_cut(timeline, xs, ys, window, span, least):
    sweeper = partial(sweep_here, span_meetings=span)
    expected = {pair: n for pair, n in brute_force(xs, ys, window).items() if n >= least}
    assert swept(timeline(**xs), timeline(**ys), window, sweeper, least) == expected


@settings(derandomize=True, deadline=None, max_examples=10)
@given(TIMES, TIMES, st.integers(1, 25), st.integers(5, 40))
def test_so_does_the_sweep_on_ray(ray_cluster, timeline, xs, ys, window, span):
    from decocdr_ray.distributed.mining import sweep_on_ray

    sweeper = partial(sweep_on_ray, span_meetings=span)
    assert swept(timeline(**xs), timeline(**ys), window, sweeper) == brute_force(xs, ys, window)


def test_catalogues_whose_pairs_overflow_32_bits(timeline):
    each = timeline(**{f"i{number:05}": [100 * number] for number in range(70_000)})
    assert swept(each, each, 1, sweep_here) == {(item, item): 1 for item in each.item_ids}


def test_a_burst_in_one_window_takes_little_memory(timeline):
    rng = np.random.default_rng(0)
    # 36M pairs of items meet: 430 MB as a sparse matrix.
    burst = timeline(**{f"i{number}": [rng.integers(500)] for number in range(6000)})
    tracemalloc.start()
    try:
        pairs = mine_pairs(burst, burst, AlignSettings())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert pairs.is_empty()
    assert peak < 80e6


def test_one_items_burst_costs_two_events_a_slot(timeline):
    def meetings_only(tally, windows):
        assert windows.meetings == 2 * 100_000
        return sweep_here(tally, windows)

    times = np.arange(100_000) % 500
    assert swept(timeline(x=times), timeline(y=times), 600, meetings_only) == {("x", "y"): 100_000}


@pytest.mark.parametrize("limit", ["MAX_MEETINGS", "MAX_CANDIDATES"])
def test_work_past_a_limit_is_refused(timeline, monkeypatch, limit):
    monkeypatch.setattr(counting, limit, 3)
    both = timeline(a=[0], b=[0])
    with pytest.raises(DecocdrError, match="shorter --window"):
        swept(both, both, 1, sweep_here)
