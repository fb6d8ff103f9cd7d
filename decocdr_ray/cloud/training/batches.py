"""Batches for the towers: a few items of a user, to be predicted from those used before them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from decocdr_ray.cloud.log import Histories
from decocdr_ray.ragged import padded_places

POSITIVES = 4
_HISTORY = 16
_NEGATIVES = 512


class Batch(NamedTuple):
    """Items are given as places in `rows`, so each is encoded once."""

    rows: Tensor
    offsets: Tensor  # added to each row's score
    users: Tensor
    positives: Tensor  # [users, POSITIVES]
    wanted: Tensor  # which of those are no padding
    history: Tensor  # all users', end to end
    known: Tensor  # [users]: the length of each
    negatives: Tensor  # shared by all users

    def summed_history(self, vectors: Tensor) -> Tensor:
        """[users, dims] from the vectors of `rows`."""
        return embedding_bag(self.history, vectors, self.known.cumsum(0) - self.known, mode="sum")


class BatchSampler:
    def __init__(
        self, histories: Histories, users_of_item: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._histories, self._rng = histories, rng
        self._proposal = np.cumsum(users_of_item**0.75)
        # The towers learn the lift over popularity: log popularity, less the log of the proposal.
        self._offsets = (0.25 * np.log(users_of_item.clip(min=1))).astype(np.float32)

    def draw(self, size: int) -> Batch:
        histories, rng = self._histories, self._rng
        draws = rng.random(_NEGATIVES) * self._proposal[-1]
        negatives = np.searchsorted(self._proposal, draws, "right")
        anchors = rng.integers(len(histories.users), size=size)
        users, items = histories.users[anchors], histories.entries.items
        newest, oldest = histories.offsets[users], histories.offsets[users + 1]
        later, wanted = padded_places(
            np.maximum(anchors + 1 - POSITIVES, newest), anchors + 1, POSITIVES
        )
        earlier, known = padded_places(anchors + 1, oldest, _HISTORY)
        known &= np.arange(known.shape[1]) < rng.geometric(2 / _HISTORY, (size, 1))
        parts = [items[later], items[earlier[known]], negatives]
        distinct, places = np.unique(np.concatenate(parts, axis=None), return_inverse=True)
        positive, history, negative = torch.from_numpy(places).split([part.size for part in parts])
        return Batch(
            torch.from_numpy(distinct).long(),
            torch.from_numpy(self._offsets[distinct]),
            torch.from_numpy(users).long(),
            positive.view(later.shape),
            torch.from_numpy(wanted),
            history,
            torch.from_numpy(known.sum(1)),
            negative,
        )
