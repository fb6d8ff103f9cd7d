"""How often two unrelated items would meet, given when each of them is busy."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from decocdr_ray.alignment.counting import Counts, ranges
from decocdr_ray.alignment.timeline import DAY, Period, Timeline

_Clock = Callable[[np.ndarray], np.ndarray]
# Each maps seconds since the log began to a bin: the part of the hour, for schedules and rounded
# times; the half hour of the day; the day of the week; and the week, for what is on offer.
_CLOCKS: tuple[_Clock, ...] = (
    lambda time: time % 3600 // 300,
    lambda time: time % DAY // 1800,
    lambda time: time // DAY % 7,
    lambda time: time // (7 * DAY),
)
_SAMPLED_MOMENTS = 200_003
_PAIRS_AT_ONCE = 50_000


def excess_by_rhythm(
    anchor: Timeline, follower: Timeline, pairs: Counts, window: int, period: Period
) -> np.ndarray:
    """By what factor, at least 1, each pair should meet more often than at uniform times."""
    first, last = period
    anchors, row = np.unique(pairs.anchor, return_inverse=True)
    anchor = anchor.take(np.isin(anchor.item, anchors))
    owner = anchors.searchsorted(anchor.item)
    moments = np.linspace(0, last - first, _SAMPLED_MOMENTS).astype(np.int64)
    # A window can reach into the next bin, so it is sampled at three points.
    reach = np.array([[-2], [0], [2]]) * window // 3
    in_windows = (anchor.time - first + reach).clip(0, last - first).ravel()
    of_pair, of_domain = np.ones(len(row)), np.ones(len(anchors))
    for clock in _CLOCKS:
        time_share = np.bincount(clock(moments)).clip(min=1) / len(moments)
        bins, follower_bins = len(time_share), clock(follower.time - first)
        ours = _shares(np.tile(owner, len(reach)), clock(in_windows), len(anchors), bins)
        ours.data /= time_share[ours.indices]
        theirs = _shares(follower.item, follower_bins, len(follower.item_ids), bins)
        for at in range(0, len(row), _PAIRS_AT_ONCE):
            part = slice(at, at + _PAIRS_AT_ONCE)
            of_pair[part] *= (ours[row[part]] * theirs[pairs.follower[part]]).sum(axis=1).clip(1)
        of_domain *= ours @ (np.bincount(follower_bins, minlength=bins) / len(follower))

    # An anchor that comes up in rushes of the whole other domain meets every item more often.
    start, stop = ranges(anchor.time, follower, -window, window)
    others = np.bincount(owner, stop - start)[row] - pairs.together
    usual = np.bincount(owner) * len(follower) * (2 * window + 1) / period.seconds * of_domain
    return of_pair * (others / usual[row].clip(min=1)).clip(min=1)


def _shares(item: np.ndarray, bin_: np.ndarray, items: int, bins: int) -> sparse.csr_array:
    """[items, bins]: the share of each item's events in each bin."""
    cells, counts = np.unique(item.astype(np.int64) * bins + bin_, return_counts=True)
    rows, columns = np.divmod(cells, bins)
    return sparse.csr_array((counts / np.bincount(item)[rows], (rows, columns)), (items, bins))
