"""A Poisson test of each pair against its rhythms, and Benjamini-Hochberg over all pairs.

The sweep keeps the pairs that would be rare at uniform times. Only those get their rhythms worked
out, and a second look at the parts of the window, because a real link has an order or is quick.
"""

from functools import partial

import numpy as np
import polars as pl
from scipy import special

from decocdr_ray.alignment.counting import Counts, Sweeper, count_together, ranges, runs, spread
from decocdr_ray.alignment.rhythms import excess_by_rhythm
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import Period, Timeline

# From and to, in windows after the anchor's event.
_PARTS = {"around": (-1, 1), "after": (0, 1), "before": (-1, 0), "close": (-0.25, 0.25)}
_LEAST_TOGETHER = 3
# The screen is as strict as the test would be if it found this many pairs for every item.
_PAIRS_PER_ITEM = 10
_WINDOWS_AT_ONCE = 1 << 20
_SAMPLED_WINDOWS = 100_000


def significant_pairs(
    anchor: Timeline, follower: Timeline, period: Period, settings: AlignSettings, sweeper: Sweeper
) -> pl.DataFrame:
    window = settings.window
    anchor = _apart(anchor, 2 * window + 1)
    support, chance = anchor.counts(), follower.coverage(2 * window + 1, period)
    is_testable = support >= _LEAST_TOGETHER
    sizes = int(is_testable.sum()), len(follower.item_ids)
    tests = max(sizes[0] * sizes[1], 1)
    level = settings.false_discoveries * min(1, _PAIRS_PER_ITEM * sum(sizes) / tests)
    # For each count, the largest expectation under which it is still that rare.
    most_expected = special.gammaincinv(np.arange(support.max() + 1).clip(min=1), level)
    screen = partial(_is_rare, support, chance, most_expected)
    pairs = count_together(anchor, follower, window, _LEAST_TOGETHER, screen, sweeper)

    expected = support[pairs.anchor] * chance[pairs.follower]
    expected *= excess_by_rhythm(anchor, follower, pairs, window, period)
    parts = [(int(begin * window), int(end * window)) for begin, end in _PARTS.values()]
    together = _together_in_parts(anchor, follower, pairs, parts)
    expected = expected * _shares_of_parts(anchor, follower, pairs, parts, period)
    counted = (together > settings.lift * expected) & (together >= _LEAST_TOGETHER)
    p_values = np.where(counted, special.gammainc(together, expected), 1)
    best = p_values.argmin(axis=0), np.arange(len(pairs.anchor))
    tested = pl.DataFrame(
        {
            "anchor": pairs.anchor,
            "follower": pairs.follower,
            "when": pl.Series(list(_PARTS)).gather(best[0]),
            "support": support[pairs.anchor],
            "together": together[best],
            "lift": together[best] / expected[best],
            "p_value": p_values[best] * len(parts),  # Bonferroni
        }
    )
    p = pl.col("p_value")
    passes = p <= settings.false_discoveries * p.rank("max") / tests
    return tested.filter(p <= p.filter(passes).max())


def _apart(anchor: Timeline, width: int) -> Timeline:
    """Events whose windows don't overlap, so that a burst is one piece of evidence."""
    # The first of each slot goes first, or an item that is never idle would keep one event.
    firsts = anchor.take(anchor.gaps > anchor.time % width)
    return firsts.take(firsts.gaps >= width)


def _is_rare(
    support: np.ndarray, chance: np.ndarray, most_expected: np.ndarray, pairs: Counts
) -> np.ndarray:
    return support[pairs.anchor] * chance[pairs.follower] <= most_expected[pairs.together]


def _together_in_parts(
    anchor: Timeline, follower: Timeline, pairs: Counts, parts: list[tuple[int, int]]
) -> np.ndarray:
    """[parts, pairs]"""
    # With each item's times on a stretch of its own, one search finds an item's next event.
    stretch = 1 << 36
    keys = (follower.item.astype(np.int64) * stretch + follower.time)[follower.by_item]
    keys = np.concatenate([[-stretch], keys, [len(follower.item_ids) * stretch]])
    support, times = anchor.counts(), anchor.time[anchor.by_item]
    starts, lengths = (np.cumsum(support) - support)[pairs.anchor], support[pairs.anchor]
    together = np.zeros((len(parts), len(lengths)), np.int64)
    for first, after in runs(lengths, _WINDOWS_AT_ONCE):
        some = slice(first, after)
        pair = np.repeat(np.arange(after - first), lengths[some])
        asked = pairs.follower[some].astype(np.int64)[pair] * stretch
        asked += times[spread(starts[some], lengths[some])]
        place = keys.searchsorted(asked)
        ahead, behind = keys[place] - asked, keys[place - 1] - asked
        for row, (begin, end) in zip(together, parts, strict=True):
            row[some] = np.bincount(pair, (ahead <= end) | (behind >= begin))
    return together


def _shares_of_parts(
    anchor: Timeline,
    follower: Timeline,
    pairs: Counts,
    parts: list[tuple[int, int]],
    period: Period,
) -> np.ndarray:
    """[parts, pairs]: how much of the whole window's chance each part has."""
    by_width = np.array([follower.coverage(end - begin + 1, period) for begin, end in parts])
    by_width = by_width[:, pairs.follower]
    # Times that are rounded to the hour put all meetings into the narrowest part.
    times = anchor.time[:: len(anchor) // _SAMPLED_WINDOWS + 1]
    met = np.array([np.diff(ranges(times, follower, *part), axis=0).sum() for part in parts])
    others = (met[:, None] - pairs.together * len(times) / len(anchor)).clip(min=0)
    return np.maximum(by_width / by_width[0], others / others[0].clip(min=1))
