"""Narrows the pool to the few hundred candidates that the ranking networks score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import faiss
import numpy as np

from decocdr_ray.cloud.audience import Audience
from decocdr_ray.models.towers import SHARPNESS
from decocdr_ray.ragged import sort_with_order, starts_of_runs

# Shares of the candidates. Items that appeal to everyone fill whatever is left.
TOWER_SHARE = 0.4
_NEIGHBOUR_SHARE = 0.25
_LOOKALIKE_SHARE = 0.2
STEERED_SHARE = 0.5  # comes on top, for a user who has reported
_REPEAT_SHARE = 0.25  # for the user's own items, where they may come again


class Shortlist(NamedTuple):
    """Items that the index would miss, few enough to search exactly."""

    rows: np.ndarray
    vectors: np.ndarray
    share: float  # of the candidates

    def nearest(self, vector: np.ndarray, budget: int) -> np.ndarray:
        count = max(1, int(budget * self.share))
        if len(self.rows) <= count:
            return self.rows
        return self.rows[np.argpartition(self.vectors @ -vector, count)[:count]]


class Shelf(NamedTuple):
    """The items that are visible and pass some filters. By default, all of the model's."""

    by_appeal: np.ndarray | None = None
    allowed: np.ndarray | None = None  # per row of the pool
    shortlists: Sequence[Shortlist] = ()


class Scope(NamedTuple):
    """What one request may be given."""

    shelf: Shelf
    barred: np.ndarray
    repeats: bool = False


def item_keys(vectors: np.ndarray, appeal: np.ndarray) -> np.ndarray:
    """What the index holds: a query's product with a key is taste plus general appeal."""
    return _widened(vectors, appeal / SHARPNESS)


def user_queries(vectors: np.ndarray) -> np.ndarray:
    return _widened(vectors, 1.0)


def _widened(vectors: np.ndarray, last: np.ndarray | float) -> np.ndarray:
    """Faiss scans 16-bit numbers fast only at a width that is a multiple of 8."""
    rows, dims = vectors.shape
    wide = np.zeros((rows, dims // 8 * 8 + 8), np.float32)
    wide[:, :dims], wide[:, -1] = vectors, last
    return wide


def personal_candidates(audience: Audience, index: faiss.Index, budget: int) -> list[np.ndarray]:
    """Per user, what the towers, co-occurrence and attributes suggest. May repeat or be seen."""
    queries = user_queries(audience.vectors.numpy())
    _, nearest = index.search(queries, max(1, int(budget * TOWER_SHARE)))
    lookalikes = int(budget * _LOOKALIKE_SHARE)
    found = []
    for history, votes, towered in zip(audience.histories, audience.votes, nearest, strict=True):
        alike = audience.pool.lookalikes[history.items[: lookalikes // 4]].T.ravel()[:lookalikes]
        rows = np.concatenate([towered, votes.best(int(budget * _NEIGHBOUR_SHARE)), alike])
        found.append(rows[rows >= 0])  # Faiss pads with -1
    return found


@dataclass(frozen=True)
class Retriever:
    index: faiss.Index
    by_appeal: np.ndarray  # all rows, in the order that a user with no history would get
    by_region: np.ndarray  # [QUESTIONS, regions, rows]: the same within a region; -1 pads

    def retrieve(
        self,
        audience: Audience,
        budget: int,
        sizes: np.ndarray,
        posteriors: np.ndarray,
        scopes: Sequence[Scope],
    ) -> tuple[np.ndarray, np.ndarray]:
        """[users, width] candidates in scope, at least `sizes` if so many exist, and which are
        real. `posteriors` is zero for a user who has not reported."""
        lists, vectors = [], audience.vectors.numpy()
        for user, personal in enumerate(personal_candidates(audience, self.index, budget)):
            scope, wanted = scopes[user], max(budget, sizes[user])
            repeats = int(budget * _REPEAT_SHARE) if scope.repeats else 0
            fill = self.by_appeal if scope.shelf.by_appeal is None else scope.shelf.by_appeal
            sources = [
                audience.histories[user].items[:repeats],
                *(short.nearest(vectors[user], budget) for short in scope.shelf.shortlists),
                personal,
                fill[: wanted + len(scope.barred)],
            ]
            rows = _first_in_scope(np.concatenate(sources), scope)[:wanted]
            if posteriors[user].any():
                steered = self._steered(posteriors[user], int(budget * STEERED_SHARE))
                rows = _first_in_scope(np.concatenate([rows, steered]), scope)
            lists.append(rows)
        lengths = np.array([len(rows) for rows in lists])
        real = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        candidates = np.zeros(real.shape, np.int64)
        candidates[real] = np.concatenate(lists)
        return candidates, real

    def _steered(self, posterior: np.ndarray, budget: int) -> np.ndarray:
        """The most appealing items of each region, in proportion to the belief in that region."""
        quotas = (posterior[:, :-1] * budget / len(posterior)).round()
        rows = self.by_region[np.arange(self.by_region.shape[-1]) < quotas[..., None]]
        return rows[rows >= 0]


def _first_in_scope(rows: np.ndarray, scope: Scope) -> np.ndarray:
    """The `rows` that may be given, in their order and once each."""
    if scope.shelf.allowed is not None:
        rows = rows[scope.shelf.allowed[rows]]
    both = np.concatenate([scope.barred, rows], dtype=np.int64)
    ordered, order = sort_with_order(both)
    places = np.sort(order[starts_of_runs(ordered)])
    return both[places[places >= len(scope.barred)]]
