"""A task as sparse matrices, and ranked lists from a function that scores the pool."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.task import Task
from decocdr_ray.features.hashing import hash_text, mix

# From rows of `Coded.user_ids` to [users, pool].
Scorer = Callable[[np.ndarray], np.ndarray]
_SCORES_AT_ONCE = 1 << 21


class Coded:
    def __init__(self, task: Task) -> None:
        self.task, self.item_ids = task, task.pool["item_id"]
        self.user_ids = pl.concat([task.events["user_id"], task.users]).unique().sort()

    @cached_property
    def target(self) -> sparse.csr_matrix:
        """[users, pool]: how often each user took each item."""
        return self.matrix(self.task.events.filter(domain=self.task.target, positive=True))

    @cached_property
    def local(self) -> list[sparse.csr_matrix]:
        """The same for each local domain and its own items, the largest first."""
        taken = self.task.events.filter("positive").partition_by("domain", as_dict=True)
        parts = [taken[name,] for name in self.task.local_domains if (name,) in taken]
        return [self.matrix(part, part["item_id"].unique().sort()) for part in parts]

    def matrix(
        self,
        pairs: pl.DataFrame,
        item_ids: pl.Series | None = None,
        values: np.ndarray | None = None,
    ) -> sparse.csr_matrix:
        item_ids = self.item_ids if item_ids is None else item_ids
        places = self.rows(pairs["user_id"]), item_ids.search_sorted(pairs["item_id"]).to_numpy()
        values = np.ones(pairs.height) if values is None else values
        return sparse.csr_matrix((values, places), (len(self.user_ids), len(item_ids)), np.float32)

    def rows(self, user_ids: pl.Series) -> np.ndarray:
        return self.user_ids.search_sorted(user_ids).to_numpy().astype(np.int64)

    def lists(self, score: Scorer, depth: int, batch: int | None = None) -> pl.DataFrame:
        """Each scored user's best `depth` items. Ties fall in an order of the user's own, so
        that equal scores give chance, whatever the ids say about age or popularity."""
        task, pool = self.task, len(self.item_ids)
        given = None if task.candidates is None else self.matrix(task.candidates)
        depth, lists = min(depth, pool), []
        for user_ids in task.users.to_frame().iter_slices(batch or _SCORES_AT_ONCE // pool + 1):
            ids = user_ids["user_id"]
            rows = self.rows(ids)
            keys = _sort_keys(score(rows), mix(hash_text(ids), task.protocol.seed))
            keys *= self.target[rows].toarray() == 0 if given is None else given[rows].toarray() > 0
            best = np.argpartition(keys, pool - depth)[:, pool - depth :]
            best = np.take_along_axis(best, np.take_along_axis(keys, best, 1).argsort()[:, ::-1], 1)
            users, ranks = np.nonzero(np.take_along_axis(keys, best, 1))
            items = self.item_ids.gather(best[users, ranks])
            lists.append(pl.DataFrame([ids.gather(users), items, pl.Series("rank", ranks + 1)]))
        return pl.concat(lists)


def _sort_keys(scores: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Positive integers in the order of the scores, with random low bits."""
    if np.isnan(scores).any():
        raise DecocdrError("gives scores that are not numbers")
    bits = (scores.astype(np.float32) + 0.0).view(np.uint32)
    ordered = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31)).astype(np.uint64)
    return ordered << 32 | mix(salts[:, None], np.arange(scores.shape[1])) >> 32 | 1
