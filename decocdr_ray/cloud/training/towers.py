"""Trains the two towers with a sampled softmax. A step touches only the id vectors it uses."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from decocdr_ray.cloud.log import Histories
from decocdr_ray.cloud.training import team
from decocdr_ray.features.views import Views
from decocdr_ray.models.towers import SHARPNESS, ItemTower, UserTower
from decocdr_ray.ragged import padded_places

_HISTORY = 16
_POSITIVES = 4
_NEGATIVES = 512
_ID_RATE = 0.03
_DENSE_RATE = 2e-3
_MIN_STEPS, _MAX_STEPS = 150, 8000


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
        self._batch = 256

    def plan(self, pairs: int, epochs: float) -> int:
        """Choose the batch size for a log of so many user-item pairs, and return the steps."""
        anchors = epochs * pairs / _POSITIVES / team.size()
        self._batch = int(np.clip(anchors / _MAX_STEPS, 256, 1024))
        return int(np.clip(anchors / self._batch, _MIN_STEPS, _MAX_STEPS))

    def train(
        self, histories: Histories, users_of_item: np.ndarray, steps: int, rng: np.random.Generator
    ) -> None:
        proposal = np.cumsum(users_of_item**0.75)
        # The towers learn the lift over popularity: log popularity, less the log of the proposal.
        offsets = torch.from_numpy(0.25 * np.log(users_of_item.clip(min=1))).float()
        for _ in range(steps):
            self._optimiser.zero_grad()
            rows, gradients = torch.zeros(0, dtype=torch.long), self._ids.vectors[:0]
            if len(histories.users):
                negatives = np.searchsorted(
                    proposal, rng.random(_NEGATIVES) * proposal[-1], "right"
                )
                rows, gradients = self._backward(histories, negatives, offsets, rng)
            team.average_gradients(self._dense)
            self._optimiser.step()
            self._ids.update(rows, gradients)

    @torch.no_grad()
    def item_vectors(self) -> np.ndarray:
        chunks = torch.arange(len(self._packed)).split(16_384)
        return torch.cat([self._encode(rows, self._ids.vectors[rows]) for rows in chunks]).numpy()

    def _encode(self, rows: Tensor, id_vectors: Tensor) -> Tensor:
        content = self._views.unpack(self._packed[rows.numpy()])
        return self.items(content, id_vectors)

    def _backward(
        self, histories: Histories, negatives: np.ndarray, offsets: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Predict a few items from those used before them. Returns rows and their gradients."""
        anchors = rng.integers(len(histories.users), size=self._batch)
        users, items = histories.users[anchors], histories.entries.items
        newest, oldest = histories.offsets[users], histories.offsets[users + 1]
        later, wanted = padded_places(
            np.maximum(anchors + 1 - _POSITIVES, newest), anchors + 1, _POSITIVES
        )
        earlier, known = padded_places(anchors + 1, oldest, _HISTORY)
        known &= np.arange(known.shape[1]) < rng.geometric(2 / _HISTORY, (self._batch, 1))
        parts = [items[later], items[earlier * known], negatives]
        distinct, places = np.unique(np.concatenate(parts, axis=None), return_inverse=True)
        rows = torch.from_numpy(distinct).long()
        positive, history, negative = torch.from_numpy(places).split([part.size for part in parts])
        positive, history = positive.view(later.shape), history.view(earlier.shape)

        id_vectors = self._ids.vectors[rows].requires_grad_()
        vectors, offsets = self._encode(rows, id_vectors), offsets[rows]
        taste = SHARPNESS * self.users(
            embedding(history, vectors), torch.from_numpy(known).float(), self._profiles[users]
        )
        hits = (embedding(positive, vectors) * taste[:, None]).sum(-1) + offsets[positive]
        misses = torch.addmm(offsets[negative], taste, embedding(negative, vectors).T)
        losses = torch.logaddexp(hits, misses.logsumexp(1, keepdim=True)) - hits
        losses[torch.from_numpy(wanted)].mean().backward()
        assert id_vectors.grad is not None
        return rows, id_vectors.grad
