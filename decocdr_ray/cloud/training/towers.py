"""Trains the two towers with a sampled softmax. A step touches only the id vectors it uses."""

import numpy as np
import torch
from torch import Tensor, nn

from decocdr_ray.cloud.log import Histories
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.batches import POSITIVES, Batch, BatchSampler
from decocdr_ray.features.views import Views
from decocdr_ray.models.towers import SHARPNESS, ItemTower, UserTower, to_unit

_ID_RATE = 0.03
_DENSE_RATE = 2e-3
_MIN_STEPS, _MAX_STEPS = 150, 8000
# The projection of attributes has few weights and has settled by then. From there on it is part of
# the id vectors, and a step no longer unpacks or projects anything.
_PROJECTION_STEPS = 500
_CHUNK = 16_384


class RowAdagrad:
    """A table of vectors with one Adagrad accumulator per row."""

    def __init__(self, rows: int, dims: int) -> None:
        self.vectors = 1e-3 * torch.randn(rows, dims)
        self._squares = torch.zeros(rows)

    def update(self, rows: Tensor, gradients: Tensor) -> None:
        """Apply every worker's gradients, so that all tables stay the same."""
        rows, gradients = team.concatenate(rows), team.concatenate(gradients)
        self._squares.index_add_(0, rows, gradients.square().mean(1))
        scale = (self._squares[rows] + 1e-12).rsqrt()
        self.vectors.index_add_(0, rows, gradients * scale[:, None], alpha=-_ID_RATE)


class TowerTrainer:
    def __init__(
        self, views: Views, packed: np.ndarray, profile_views: Views, dims: int, profiles: Tensor
    ) -> None:
        """`profiles` has a row per user of this worker."""
        self.items, self.users = ItemTower(views, dims), UserTower(profile_views, dims)
        self._views, self._packed, self._profiles = views, packed, profiles
        self._ids = RowAdagrad(len(packed), dims)
        self._dense = nn.ModuleList([self.items, self.users])
        self._optimiser = torch.optim.Adam(self._dense.parameters(), _DENSE_RATE, fused=True)
        self.batch, self._steps, self._folded = 256, 0, False

    def plan(self, pairs: int, epochs: float) -> int:
        """Choose the batch size for a log of so many user-item pairs, and return the steps."""
        anchors = epochs * pairs / POSITIVES / team.size()
        self.batch = int(np.clip(anchors / _MAX_STEPS, 256, 1024))
        return int(np.clip(anchors / self.batch, _MIN_STEPS, _MAX_STEPS))

    def train(
        self, histories: Histories, users_of_item: np.ndarray, steps: int, rng: np.random.Generator
    ) -> None:
        sampler = BatchSampler(histories, users_of_item, rng)
        for _ in range(steps):
            if self._steps == _PROJECTION_STEPS:
                self._fold_projection()
            self._optimiser.zero_grad()
            rows, gradients = torch.zeros(0, dtype=torch.long), self._ids.vectors[:0]
            if len(histories.users):
                rows, gradients = self._backward(sampler.draw(self.batch), sampler.offsets)
            team.average_gradients(self._dense)
            self._optimiser.step()
            self._ids.update(rows, gradients)
            self._steps += 1

    @torch.no_grad()
    def item_vectors(self) -> np.ndarray:
        vectors = torch.empty_like(self._ids.vectors)
        for rows in torch.arange(len(vectors)).split(_CHUNK):
            vectors[rows] = self._encode(rows, self._ids.vectors[rows])
        return vectors.numpy()

    @torch.no_grad()
    def _fold_projection(self) -> None:
        for rows in torch.arange(len(self._packed)).split(_CHUNK):
            self._ids.vectors[rows] += self.items.project(self._content(rows))
        self.items.requires_grad_(False)
        self._folded = True

    def _encode(self, rows: Tensor, id_vectors: Tensor) -> Tensor:
        return to_unit(id_vectors) if self._folded else self.items(self._content(rows), id_vectors)

    def _content(self, rows: Tensor) -> Tensor:
        return self._views.unpack(self._packed[rows.numpy()])

    def _backward(self, batch: Batch, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the batch's rows and their gradients."""
        id_vectors = self._ids.vectors.index_select(0, batch.rows).requires_grad_()
        vectors, offsets = self._encode(batch.rows, id_vectors), offsets[batch.rows]
        positives, history, negatives = batch.gather(vectors)
        taste = SHARPNESS * self.users(history, batch.known, self._profiles[batch.users])
        hits = (positives * taste[:, None]).sum(-1) + offsets[batch.positives]
        misses = torch.addmm(offsets[batch.negatives], taste, negatives.T)
        losses = torch.logaddexp(hits, misses.logsumexp(1, keepdim=True)) - hits
        losses[batch.wanted].mean().backward()
        assert id_vectors.grad is not None
        return batch.rows, id_vectors.grad
