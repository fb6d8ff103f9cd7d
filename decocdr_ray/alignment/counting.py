"""The sweep: for each pair of items, how many windows of the anchor hold the follower.

Sorted times make each window a range of the follower's events. A task counts one span of time
for one block of anchor items. A block's counts are whole once its spans are added, so they are
screened at once, and memory holds one block's pairs however many the log has.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from decocdr_ray.alignment.timeline import Timeline
from decocdr_ray.errors import DecocdrError

# A meeting is one event of the follower in one window. Time and memory are in proportion to them.
MAX_MEETINGS = 10**11
MAX_CANDIDATES = 10**7
_SPANS_IN_BLOCK = 2


class Counts(NamedTuple):
    anchor: np.ndarray
    follower: np.ndarray
    together: np.ndarray

    def take(self, kept: np.ndarray) -> "Counts":
        return Counts(*(column[kept] for column in self))


class Span(NamedTuple):
    """Windows that follow each other in time."""

    row: np.ndarray
    """The anchor item, counted from its block's first."""
    start: np.ndarray
    stop: np.ndarray


class Block(NamedTuple):
    first_item: int
    items: int
    spans: list[Span]


@dataclass(frozen=True)
class Tally:
    """What every task needs: the follower's events, and which counts are worth keeping."""

    item: np.ndarray
    previous: np.ndarray
    items: int
    least: int
    screen: Callable[[Counts], np.ndarray]

    def count(self, span: Span, rows: int) -> sparse.csr_array:
        """[rows, items]. Each meeting becomes one number, and sorting brings a pair's together."""
        lengths, bits = span.stop - span.start, self.items.bit_length()
        # The narrower sorts twice as fast.
        kind: type[np.signedinteger] = np.int32 if rows << bits < 2**31 else np.int64
        places = spread(span.start, lengths)
        keys = np.repeat(span.row.astype(kind) << bits, lengths) + self.item.take(places)
        keys = keys[self.previous.take(places) < np.repeat(span.start, lengths)]  # once a window
        keys.sort()
        is_edge = np.ones(len(keys) + 1, bool)
        is_edge[1:-1] = keys[1:] != keys[:-1]
        edges = np.flatnonzero(is_edge)
        keys, together = keys.take(edges[:-1]), np.diff(edges).astype(np.int32)
        offsets = keys.searchsorted(np.arange(rows + 1, dtype=kind) << bits).astype(kind)
        return sparse.csr_array((together, keys & ((1 << bits) - 1), offsets), (rows, self.items))

    def screened(self, first_item: int, *spans: sparse.csr_array) -> Counts:
        total = sum(spans[1:], spans[0])
        places = np.flatnonzero(total.data >= self.least)
        rows = np.repeat(np.arange(total.shape[0]), np.diff(places.searchsorted(total.indptr)))
        counts = Counts(first_item + rows, total.indices[places], total.data[places])
        return counts.take(self.screen(counts))


@dataclass(frozen=True)
class Windows:
    """Where each event of the anchor starts and stops among the follower's."""

    anchor: Timeline
    start: np.ndarray
    stop: np.ndarray

    @property
    def meetings(self) -> int:
        return int((self.stop - self.start).sum())

    def blocks(self, span_meetings: int) -> Iterator[Block]:
        anchor, meetings = self.anchor, self.stop - self.start
        ends = np.insert(np.cumsum(anchor.counts()), 0, 0)
        of_items = np.bincount(anchor.item, meetings, len(anchor.item_ids))
        for first, after in runs(of_items, span_meetings * _SPANS_IN_BLOCK):
            events = np.sort(anchor.by_item[ends[first] : ends[after]])
            cuts = (events[begin:end] for begin, end in runs(meetings[events], span_meetings))
            spans = [
                Span(anchor.item[cut] - first, self.start[cut], self.stop[cut]) for cut in cuts
            ]
            if spans:
                yield Block(first, after - first, spans)


# Gives the screened counts of each block.
Sweeper = Callable[[Tally, Windows], Iterable[Counts]]


def sweep_here(tally: Tally, windows: Windows, span_meetings: int = 1 << 19) -> Iterator[Counts]:
    """Spans are small, so that their arrays stay in the CPU's cache."""
    for first_item, items, spans in windows.blocks(span_meetings):
        parts = (tally.count(span, items) for span in spans)
        yield tally.screened(first_item, sum(parts, next(parts)))


def count_together(
    anchor: Timeline,
    follower: Timeline,
    window: int,
    least: int,
    screen: Callable[[Counts], np.ndarray],
    sweeper: Sweeper = sweep_here,
) -> Counts:
    """The pairs that are together at least `least` times and pass `screen`, in no fixed order."""
    follower = _outermost(follower, window)
    windows = Windows(anchor, *ranges(anchor.time, follower, -window, window))
    if (meetings := windows.meetings) > MAX_MEETINGS:
        raise DecocdrError(
            f"the windows hold {meetings:,} events in all, over the limit of {MAX_MEETINGS:,}; "
            "use a shorter --window"
        )
    tally = Tally(follower.item, follower.previous, len(follower.item_ids), least, screen)
    found, candidates = [Counts(*np.zeros((3, 0), np.int32))], 0
    for counts in sweeper(tally, windows):
        found.append(counts)
        if (candidates := candidates + len(counts.together)) > MAX_CANDIDATES:
            raise DecocdrError(
                f"more than {MAX_CANDIDATES:,} pairs pass the thresholds, as when many events "
                "share one time; use a shorter --window"
            )
    return Counts(*map(np.concatenate, zip(*found, strict=True)))


def ranges(
    times: np.ndarray, follower: Timeline, begin: int, end: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each window starts and stops among the follower's events. Both ends belong to it."""
    start = follower.time.searchsorted(times + begin, side="left")
    stop = follower.time.searchsorted(times + end, side="right")
    return start.astype(np.int32), stop.astype(np.int32)


def spread(start: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every place of these ranges, one range after another."""
    places = np.repeat(start - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places


def _outermost(follower: Timeline, window: int) -> Timeline:
    """A window that holds an event also holds the item's first or last of that slot of time, so
    the rest of a burst can go."""
    follows = follower.gaps <= follower.time % (2 * window)
    is_followed = np.zeros(len(follower), bool)
    is_followed[follower.previous[follows]] = True
    return follower.take(~(follows & is_followed))


def runs(sizes: np.ndarray, limit: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges that each add up to at most `limit`, or hold one entry."""
    totals, cuts = np.insert(np.cumsum(sizes), 0, 0), [0]
    while cuts[-1] < len(sizes):
        reach = int(totals.searchsorted(totals[cuts[-1]] + limit, side="right")) - 1
        cuts.append(max(reach, cuts[-1] + 1))
    return pairwise(cuts)
