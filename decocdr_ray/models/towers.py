"""MetaRM's retrieval: two towers stand in for Eq. 12's pass over every item."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch

SHARPNESS = 7.0  # turns a cosine into a log of how much likelier than its popularity an item is


def to_unit(vectors: Tensor) -> Tensor:
    """Very short vectors, of items about which nothing is known, stay short."""
    return normalize(vectors, dim=-1, eps=0.1)


class ItemTower(nn.Module):
    """Attributes plus an id vector. The id vectors start at zero, so a new item works."""

    def __init__(self, views: Views, dims: int) -> None:
        super().__init__()
        self.sketch = Sketch(views)
        self.projection = nn.Linear(self.sketch.dims, dims, bias=False)
        nn.init.normal_(self.projection.weight, std=dims**-0.5)

    def forward(self, content: Tensor, id_vectors: Tensor) -> Tensor:
        return to_unit(self.project(content) + id_vectors)

    def project(self, content: Tensor) -> Tensor:
        return self.projection(self.sketch(content))


class UserTower(nn.Module):
    """History plus profile. There is no vector per user id, so a new user works."""

    def __init__(self, profile_views: Views, dims: int) -> None:
        super().__init__()
        self.sketch = Sketch(profile_views)
        self.history = nn.Linear(dims, dims, bias=False)
        self.profile = nn.Linear(self.sketch.dims, dims, bias=False)
        nn.init.eye_(self.history.weight)
        nn.init.zeros_(self.profile.weight)

    def forward(self, history: Tensor, weights: Tensor, profile: Tensor) -> Tensor:
        """[users, dims] from item vectors [users, events, dims], zero-weighted where padded."""
        shares = weights / (weights.sum(-1, keepdim=True) + 0.5)
        mean = torch.bmm(shares[:, None], history).squeeze(1)
        return self.history(mean) + self.profile(self.sketch(profile))
