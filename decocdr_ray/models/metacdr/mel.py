"""The Meta-Embedding Learner (Eq. 7-8): embeddings for items that the device has never used."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import kernel_count
from decocdr_ray.models.layers import Standardize
from decocdr_ray.models.metacdr.inputs import CODE_DIMS, Events, Personal, weighted_mean
from decocdr_ray.models.metacdr.mixture import TYPICAL_BACKGROUND


class Embeddings(NamedTuple):
    """Items as the metric sees them."""

    codes: Tensor  # [devices, items, CODE_DIMS], in the GFE's space
    backgrounds: Tensor  # [devices, items, kernels]: everybody's log density at the item
    reach: Tensor  # the same shape: how much closeness matters for this item, as a logarithm


class MetaEmbeddingLearner(nn.Module):
    """An item's statistics begin with its popularity and end with its backgrounds.

    They come from the first step, which never sees aligned vectors. Those get a typical background.
    """

    background_mean: Tensor
    background_scale: Tensor

    def __init__(self, statistics: int, views: Views, local_weight: float) -> None:
        super().__init__()
        kernels = kernel_count(views.plain)
        self.aligned_kernels = kernel_count(views) - kernels
        self.kernels, self.local_weight = kernels, local_weight
        self.from_statistics = nn.Linear(statistics, CODE_DIMS, bias=False)
        self.from_interactions = nn.Linear(CODE_DIMS + 2, CODE_DIMS)
        self.reach = nn.Linear(2, kernel_count(views), bias=False)
        nn.init.zeros_(self.from_statistics.weight)
        nn.init.zeros_(self.reach.weight)
        self.register_buffer("background_mean", torch.zeros(kernels))
        self.register_buffer("background_scale", torch.ones(kernels))

    def undo(self, standardize: Standardize) -> None:
        """Remember how the cloud standardizes the statistics that it sends."""
        last = self.from_statistics.in_features
        self.background_mean.copy_(standardize.mean[last - self.kernels : last])
        self.background_scale.copy_(standardize.scale[last - self.kernels : last])

    def plain(self, codes: Tensor, statistics: Tensor) -> Embeddings:
        """What the metric gets without this module."""
        standardized = statistics[..., -self.kernels :]
        backgrounds = self.background_mean + self.background_scale * standardized
        if self.aligned_kernels:
            backgrounds = pad(backgrounds, (0, self.aligned_kernels), value=TYPICAL_BACKGROUND)
        return Embeddings(codes, backgrounds, torch.zeros_like(backgrounds))

    def forward(self, codes: Tensor, statistics: Tensor, own: Personal) -> Embeddings:
        """From attributes and the statistics sent with the slate, which a local item lacks.

        People go further for a popular item, and where there is little else.
        """
        crowding = statistics[..., -self.kernels :].mean(-1, keepdim=True)
        return self.plain(codes, statistics)._replace(
            codes=self.warm_up(codes + self.from_statistics(statistics), own),
            reach=self.reach(torch.cat([statistics[..., :1], crowding], dim=-1)),
        )

    def warm(self, codes: Tensor, events: Events) -> Tensor:
        interactions = torch.stack([(1 + events.counts).log(), events.ages], dim=-1)
        return codes + 0.3 * self.from_interactions(torch.cat([codes, interactions], -1)).tanh()

    def warm_up(self, initial: Tensor, own: Personal) -> Tensor:
        """Eq. 7."""
        return initial + initial @ own.warm_up_matrix + own.warm_up_shift

    def loss(
        self,
        local_codes: Tensor,
        local: Events,
        target_codes: Tensor,
        target: Events,
        own: Personal,
    ) -> Tensor:
        """What Eq. 8 descends, per device."""

        def error(codes: Tensor, events: Events) -> Tensor:
            gap = self.warm(codes, events) - self.warm_up(codes, own)
            return weighted_mean(gap.square().mean(-1), events.present)

        alpha = self.local_weight
        return alpha * error(local_codes, local) + (1 - alpha) * error(target_codes, target)
