"""The towers' starting point: attribute vectors, averaged back and forth over who used what.

Two passes over the log find groups of items that gradient steps take many epochs to find.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from decocdr_ray.accelerator import put
from decocdr_ray.cloud.log import Histories
from decocdr_ray.cloud.training import team
from decocdr_ray.features.views import Views
from decocdr_ray.models.towers import ItemTower, to_unit

_ROUNDS = 2
_ATTRIBUTE_WORTH = 16  # an item's attributes count as much as so many items in its users' histories
_RIDGE = 10
_FITTED = 100_000  # items, at most, from which the whitening and the projection are fitted
_CHUNK = 8192


class Regression:
    """Fits the item tower to predict vectors from attributes, trusting well-used items most."""

    def __init__(
        self,
        tower: ItemTower,
        views: Views,
        packed: np.ndarray,
        histories: Histories,
        users: np.ndarray,
    ) -> None:
        """`users` counts each item's users on all workers."""
        active = team.total([np.count_nonzero(histories.lengths)])[0]
        evidence = users * users.sum() / max(active, 1)
        self.believed = put(evidence / (evidence + _ATTRIBUTE_WORTH)).float()[:, None]
        used = np.flatnonzero(users)
        self._tower, self.rows = tower, used[:: len(used) // _FITTED + 1]
        known = tower.sketch(put(views.dense(packed[self.rows])))
        self._weighed = (known * self.believed[self.rows]).T
        self._moments = self._weighed @ known + _RIDGE * put(torch.eye(known.shape[1]))

    @torch.no_grad()
    def fit(self, vectors: Tensor) -> None:
        weights = torch.linalg.solve(self._moments, self._weighed @ to_unit(vectors[self.rows]))
        self._tower.projection.weight.copy_(weights.T)


@torch.no_grad()
def propagate(
    tower: ItemTower, views: Views, packed: np.ndarray, histories: Histories, users: np.ndarray
) -> Tensor:
    """[items, dims] at unit length, or zero for an item with neither attributes nor users."""
    shape, dims = (len(histories.lengths), len(packed)), tower.projection.out_features
    ones = np.ones(len(histories.users), np.float32)
    by_user = sparse.csr_array((ones, histories.entries.items, histories.offsets), shape)
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(packed), _CHUNK)]
    sketches = [tower.sketch(put(views.dense(packed[rows]))).half() for rows in chunks]
    regression = Regression(tower, views, packed, histories, users)
    counts = put(users).float()[:, None]

    # Items without attributes start apart by chance alone.
    vectors = put(0.1 * torch.randn(len(packed), dims))
    projection = put(torch.randn(tower.sketch.dims, dims) / dims**0.5)
    for rows, sketch in zip(chunks, sketches, strict=True):
        vectors[rows] += sketch.float() @ projection
    _whiten(vectors, regression.rows, counts)
    for _ in range(_ROUNDS):
        tastes = normalize(torch.from_numpy(by_user @ vectors.cpu().numpy())).numpy()
        vectors = put(team.add_up(by_user.T @ tastes))
        _whiten(vectors, regression.rows, counts)
        regression.fit(vectors)
        for rows, sketch in zip(chunks, sketches, strict=True):
            expected = normalize(tower.projection(sketch.float()))
            vectors[rows] = normalize(expected.lerp(vectors[rows], regression.believed[rows]))
    return vectors


def _whiten(vectors: Tensor, fitted: np.ndarray, users: Tensor) -> None:
    """In place. Averaging alone would soon leave nothing but the few largest groups."""
    shares = users[fitted] / users[fitted].sum().clamp(min=1)
    mean = (shares * vectors[fitted]).sum(0)
    centred = vectors[fitted] - mean
    variances, axes = torch.linalg.eigh((shares * centred).T @ centred)
    stretch = (axes * (variances / variances.mean().clamp(min=1e-9) + 0.02).rsqrt()) @ axes.T
    for chunk in vectors.split(_CHUNK):
        chunk.copy_(normalize((chunk - mean) @ stretch, eps=1e-3))
