"""Many slates as arrays: what `protocol.Slate` carries, without an object per item."""

from dataclasses import dataclass

import numpy as np

from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import Slate, SlateItem


def feature_layout(statistics: int, packed_bytes: int) -> np.dtype:
    """The bytes of `SlateItem.features`."""
    return np.dtype(
        [
            ("raw_score", "<f4"),
            ("statistics", "<f2", (statistics,)),
            ("content", "u1", (packed_bytes,)),
        ]
    )


@dataclass(frozen=True)
class Slates:
    """Row `i` holds `sizes[i]` items, as sent best first; the rest of the row is padding."""

    model_version: str
    trust: float
    cold: np.ndarray  # [users]
    sizes: np.ndarray  # [users]
    item_ids: np.ndarray  # [users, k] of str
    scores: np.ndarray  # [users, k]
    features: np.ndarray  # [users, k] of `feature_layout`
    features_version: str | None = None  # if they are packed for another version's device model

    def __post_init__(self) -> None:
        if not np.isfinite(self.scores[self.filled]).all():
            raise DecocdrError(f"model {self.model_version} gives scores that are not numbers")

    @property
    def filled(self) -> np.ndarray:
        return np.arange(self.scores.shape[1]) < self.sizes[:, None]

    def message(self, user: int) -> Slate:
        size = self.sizes[user]
        features = self.features[user, :size].view(f"V{self.features.itemsize}").tolist()
        ids, scores = self.item_ids[user, :size].tolist(), self.scores[user, :size].astype(float)
        return Slate(
            model_version=self.model_version,
            features_version=self.features_version or self.model_version,
            cold=bool(self.cold[user]),
            trust=self.trust,
            items=list(map(SlateItem, ids, scores.round(4).tolist(), features)),
        )
