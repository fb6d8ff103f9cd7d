"""What the provider knows about its items at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from decocdr_ray.features.views import Views


@dataclass(frozen=True)
class Pool:
    """Arrays with one row per item. None of them names a user."""

    views: Views
    packed: np.ndarray  # attributes
    statistics: np.ndarray  # popularity, trends and the density of popular items nearby
    vectors: np.ndarray  # as the towers see it
    neighbours: np.ndarray  # items that share the most users with it
    affinities: np.ndarray  # how strongly; zero in the padding
    lookalikes: np.ndarray  # items with the nearest attributes

    def __len__(self) -> int:
        return len(self.packed)

    def content(self, rows: np.ndarray) -> Tensor:
        return self.views.unpack(self.packed.take(rows, 0))  # faster than indexing

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def with_arrays(self, arrays: Mapping[str, np.ndarray]) -> Pool:
        return Pool(**{**vars(self), **arrays})
