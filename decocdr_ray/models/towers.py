"""MetaRM's retrieval: two towers stand in for Eq. 12's pass over every item."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch

SHARPNESS = 7.0  # turns a cosine into a log of how much likelier than its popularity an item is


def to_unit(vectors: Tensor) -> Tensor:
    """Very short vectors, of items about which nothing is known, stay short."""
    return vectors * torch.linalg.vecdot(vectors, vectors).clamp(min=0.01).rsqrt()[..., None]


class ItemTower(nn.Module):
    """Predicts an item's vector from its attributes, so that a new item has one."""

    def __init__(self, views: Views, dims: int) -> None:
        super().__init__()
        self.sketch = Sketch(views)
        self.projection = nn.Linear(self.sketch.dims, dims, bias=False)

    def forward(self, content: Tensor) -> Tensor:
        return normalize(self.projection(self.sketch(content)), dim=-1)


class UserTower(nn.Module):
    """History plus profile. There is no vector per user id, so a new user works."""

    def __init__(self, profile_views: Views, dims: int) -> None:
        super().__init__()
        self.sketch = Sketch(profile_views)
        self.history = nn.Linear(dims, dims, bias=False)
        self.profile = nn.Linear(self.sketch.dims, dims, bias=False)
        nn.init.eye_(self.history.weight)
        nn.init.zeros_(self.profile.weight)

    def forward(self, summed: Tensor, weight: Tensor, profile: Tensor) -> Tensor:
        """[users, dims] from the weighted sum of a user's item vectors, and the sum of weights."""
        return self.history(summed / (weight[:, None] + 0.5)) + self.profile(self.sketch(profile))
