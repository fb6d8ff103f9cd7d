"""Trains the two towers with a sampled softmax. A step touches only the item vectors it uses."""

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.accelerator import holding, put, put_all
from decocdr_ray.cloud.log import Histories
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.batches import POSITIVES, Batch, BatchSampler
from decocdr_ray.cloud.training.propagation import Regression, propagate
from decocdr_ray.features.views import Views
from decocdr_ray.models.towers import SHARPNESS, ItemTower, UserTower, to_unit

_ITEM_RATE = 0.03
_USER_RATE = 2e-3
# Adagrad's accumulators start as if from some dozens of examples. From zero, a rare item's vector
# would jump to its one or two users, and recall would fall as training went on.
_INERTIA = 10
_MIN_STEPS = 150
_STEPS_BEFORE_LARGER_BATCHES = 2000
_RESTART_GROWTH = 4
_LARGE_POOL = 50_000
_CHUNK = 1024


class RowAdagrad:
    """A table of vectors with one Adagrad accumulator per row."""

    def __init__(self, vectors: Tensor, squares: float) -> None:
        self.vectors, self._squares = vectors, vectors.new_full([len(vectors)], squares)

    def update(self, rows: Tensor, gradients: Tensor) -> None:
        """Apply every worker's gradients, so that all tables stay the same."""
        for theirs, moves in team.exchange(rows, gradients):
            squares = self._squares[theirs] + moves.norm(dim=1).square() / moves.shape[1]
            self._squares[theirs] = squares
            moves *= -_ITEM_RATE * squares.rsqrt()[:, None]
            self.vectors.index_add_(0, theirs, moves)


class TowerTrainer:
    def __init__(
        self,
        views: Views,
        packed: np.ndarray,
        profile_views: Views,
        dims: int | None,
        profiles: Tensor,
    ) -> None:
        """`profiles` has a row per user of this worker."""
        dims = dims or (128 if len(packed) > _LARGE_POOL else 64)
        self.items, self.users = ItemTower(views, dims), UserTower(profile_views, dims)
        # The larger the pool, the likelier than others the items of a user's taste must be.
        self.users.history.weight.data *= np.log(len(packed) + 1) / SHARPNESS
        self._views, self._packed, self._profiles = views, packed, put(profiles)
        self._encoded = torch.empty(len(packed), dims)
        self._table: RowAdagrad | None = None
        self._optimiser = torch.optim.Adam(self.users.parameters(), _USER_RATE, fused=True)
        self.batch, self._started_from = 256, 0.0

    def plan(self, pairs: int, epochs: float) -> int:
        """Choose the batch size for a log of so many user-item pairs, and return the steps."""
        anchors = epochs * pairs / POSITIVES / team.size()
        self.batch = int(np.clip(anchors / _STEPS_BEFORE_LARGER_BATCHES, 256, 1024))
        return max(int(anchors / self.batch), _MIN_STEPS)

    def train(
        self, histories: Histories, users_of_item: np.ndarray, steps: int, rng: np.random.Generator
    ) -> None:
        """The first call makes the starting point. So does one with far longer `histories`, as
        when a log's early events all have the same date."""
        if self._table is None or users_of_item.sum() > _RESTART_GROWTH * self._started_from:
            self._table, self._started_from = None, users_of_item.sum()
            with holding(self.items):
                start = propagate(self.items, self._views, self._packed, histories, users_of_item)
            self._table = RowAdagrad(start, _INERTIA / self.batch**2)
        table, sampler = self._table, BatchSampler(histories, users_of_item, rng)
        with holding(self.users):
            for _ in range(steps):
                self._optimiser.zero_grad()
                rows, gradients = put(np.zeros(0, np.int64)), table.vectors[:0]
                if len(histories.users):
                    batch = put_all(sampler.draw(self.batch))
                    rows, vectors = batch.rows, table.vectors.index_select(0, batch.rows)
                    loss(self.users, vectors.requires_grad_(), self._profiles, batch).backward()
                    assert vectors.grad is not None
                    gradients = vectors.grad
                team.average_gradients(self.users)
                self._optimiser.step()
                table.update(rows, gradients)

    def fit_item_tower(self, histories: Histories, users_of_item: np.ndarray) -> None:
        """To the vectors as they are now, for the items that will be added."""
        assert self._table is not None
        with holding(self.items):
            regression = Regression(self.items, self._views, self._packed, histories, users_of_item)
            regression.fit(self._table.vectors)

    def item_vectors(self) -> np.ndarray:
        """The next call writes into the same array."""
        assert self._table is not None
        for own, table in zip(
            self._encoded.split(_CHUNK), self._table.vectors.split(_CHUNK), strict=True
        ):
            own.copy_(to_unit(table))
        return self._encoded.numpy()


def loss(users: UserTower, vectors: Tensor, profiles: Tensor, batch: Batch) -> Tensor:
    """`vectors` are those of the batch's rows."""
    vectors = to_unit(vectors)
    taste = SHARPNESS * users(batch.summed_history(vectors), batch.known, profiles[batch.users])
    judged = vectors.index_select(0, torch.cat([batch.negatives, batch.positives.flatten()]))
    negatives, positives = judged.split([len(batch.negatives), batch.positives.numel()])
    hits = torch.linalg.vecdot(positives.unflatten(0, batch.positives.shape), taste[:, None])
    hits = hits + batch.offsets[batch.positives]
    misses = torch.addmm(batch.offsets[batch.negatives], taste, negatives.T)
    # The log of the sum of their exponentials, by the one kernel that fuses its steps.
    missed = misses[:, :1] - misses.log_softmax(1)[:, :1]
    losses = torch.logaddexp(hits, missed) - hits
    return (losses * batch.wanted).sum() / batch.wanted.sum()
