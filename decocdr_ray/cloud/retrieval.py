"""Narrows the pool to the few hundred candidates that the ranking networks score."""

from dataclasses import dataclass

import faiss
import numpy as np

from decocdr_ray.cloud.audience import Audience
from decocdr_ray.models.towers import SHARPNESS

# Shares of the candidates. Items that appeal to everyone fill whatever is left.
TOWER_SHARE = 0.4
_NEIGHBOUR_SHARE = 0.25
_LOOKALIKE_SHARE = 0.2
STEERED_SHARE = 0.5  # comes on top, for a user who has reported


def item_keys(vectors: np.ndarray, appeal: np.ndarray) -> np.ndarray:
    """What the index holds: a query's product with a key is taste plus general appeal."""
    return np.column_stack([vectors, appeal / SHARPNESS]).astype(np.float32)


def user_queries(vectors: np.ndarray) -> np.ndarray:
    return np.column_stack([vectors, np.ones(len(vectors), np.float32)])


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
        self, audience: Audience, budget: int, sizes: np.ndarray, posteriors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[users, width] unseen candidates, at least `sizes` if so many exist, and which are real.

        `posteriors` is zero for a user who has not reported.
        """
        lists = []
        for user, personal in enumerate(personal_candidates(audience, self.index, budget)):
            seen, wanted = audience.histories[user].items, max(budget, sizes[user])
            rows = np.concatenate([personal, self.by_appeal[: wanted + len(seen)]])
            rows = _first_unseen(rows, seen)[:wanted]
            if posteriors[user].any():
                steered = self._steered(posteriors[user], int(budget * STEERED_SHARE))
                rows = _first_unseen(np.concatenate([rows, steered]), seen)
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


def _first_unseen(rows: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`rows` in their order, once each, without `seen`."""
    _, first = np.unique(np.concatenate([seen, rows]), return_index=True)
    return rows[np.sort(first[first >= len(seen)]) - len(seen)]
