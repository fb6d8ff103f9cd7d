"""A batch of users as MetaRM's first step sees them, and subnetwork A's inputs (Eq. 12)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.cloud.log import History
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.models.closeness import exact_text_cosines, kernel_count, kernels, log_density
from decocdr_ray.models.towers import SHARPNESS, UserTower
from decocdr_ray.ragged import sort_with_order, starts_of_runs

_REMEMBERED = 200  # newest items that shape the user's vector and vote for neighbours
_COMPARED = 32  # newest items that each candidate is compared with
_HABITS = 4  # leading statistics in which a candidate is compared with the user's usual items
_FADING = (0.75 ** np.arange(_REMEMBERED)).astype(np.float32)


class Votes(NamedTuple):
    """The items that co-occur with one user's history, sorted by row."""

    items: np.ndarray
    overall: np.ndarray
    recent: np.ndarray

    def best(self, count: int) -> np.ndarray:
        least = np.sort(self.overall)[-count] if len(self.overall) > count else 0
        top = np.flatnonzero(self.overall >= least)  # a stable sort of all would be far slower
        return self.items[top[np.argsort(-self.overall[top], kind="stable")[:count]]]

    def at(self, rows: np.ndarray) -> np.ndarray:
        """[rows, 2]."""
        if not len(self.items):
            return np.zeros((len(rows), 2))
        places = np.searchsorted(self.items, rows).clip(max=len(self.items) - 1)
        found = self.items[places] == rows
        return np.stack([self.overall[places] * found, self.recent[places] * found], axis=-1)


def feature_count(pool: Pool) -> int:
    return pool.statistics.shape[1] + 2 * kernel_count(pool.views.plain) + 6 + 2 * _HABITS


class Audience:
    def __init__(
        self,
        pool: Pool,
        tower: UserTower,
        histories: Sequence[History],
        profiles: Tensor,
        now: float | None,
    ) -> None:
        """`now` is None if the log has no real times."""
        self.pool, self.histories = pool, histories
        self.known = np.array([len(history.items) for history in histories], np.float32)
        width = int(self.known.max().clip(1, _REMEMBERED))
        self.recent = np.zeros((len(histories), width), np.int64)
        self.weights = np.zeros((len(histories), width), np.float32)
        self.idle = np.zeros(len(histories), np.float32)
        self.votes = []
        for user, history in enumerate(histories):
            items, counts, clocks = history.pick(slice(_REMEMBERED))
            self.recent[user, : len(items)] = items
            self.weights[user, : len(items)] = np.sqrt(counts)
            self.votes.append(_count_votes(pool, items))
            if now is not None and len(items):
                self.idle[user] = np.log1p(256 * max(now - clocks[0], 0))
        self.recent_vectors = torch.from_numpy(pool.vectors.take(self.recent, 0))
        weights = torch.from_numpy(self.weights)
        self.vectors = tower(
            (weights[:, None] @ self.recent_vectors)[:, 0], weights.sum(1), profiles
        )

    def features(self, rows: np.ndarray, content: Tensor) -> Tensor:
        """[users, candidates, feature_count] for candidates `rows` with attributes `content`."""
        pool = self.pool
        weights = torch.from_numpy(self.weights[:, :_COMPARED])
        fading = weights * torch.from_numpy(_FADING[: weights.shape[1]])
        compared, cosines = self.recent[:, :_COMPARED], None
        if pool.views.text:
            cosines = exact_text_cosines(
                pool.views, pool.packed.take(rows, 0), pool.packed[compared]
            )
        closeness = kernels(pool.views.plain, content, pool.content(compared), cosines)
        vectors = torch.from_numpy(pool.vectors.take(rows, 0))
        resemblance = self.recent_vectors[:, :_COMPARED] @ vectors.transpose(1, 2)
        votes = np.stack([own.at(row) for own, row in zip(self.votes, rows, strict=True)])
        user = torch.from_numpy(np.stack([np.log1p(self.known), self.idle], axis=-1))
        statistics = torch.from_numpy(pool.statistics.take(rows, 0))
        shares = (weights / weights.sum(1, keepdim=True).clamp(min=1e-6))[:, None]
        habits = shares @ torch.from_numpy(pool.statistics[compared, :_HABITS])
        unusual = (statistics[..., :_HABITS] - habits).abs() * shares.sum(-1, keepdim=True)
        features = [
            statistics,
            log_density(closeness, weights),
            log_density(closeness, fading),
            log_density(resemblance.relu().pow(3).unsqueeze(2), weights),
            torch.from_numpy(np.log1p(20 * votes, dtype=np.float32)),
            user[:, None].expand(-1, rows.shape[1], -1),
            SHARPNESS * (self.vectors[:, None] @ vectors.transpose(1, 2)).transpose(1, 2),
            habits.expand(-1, rows.shape[1], -1),
            unusual,
        ]
        return torch.cat(features, dim=-1)


def _count_votes(pool: Pool, items: np.ndarray) -> Votes:
    affinities = pool.affinities[items].astype(np.float32)
    real = affinities > 0
    rows, order = sort_with_order(pool.neighbours[items][real])
    first = starts_of_runs(rows)
    weights = affinities[real], (affinities * _FADING[: len(items), None])[real]
    places = first.cumsum() - 1
    return Votes(rows[first], *(np.bincount(places, own[order]) for own in weights))
