"""MetaRM's two ranking networks."""

import torch
from torch import Tensor, nn

from decocdr_ray.models.closeness import KERNELS, log_density, view_kernels
from decocdr_ray.models.layers import MemoryAttention, Scorer, Standardize, Weigher
from decocdr_ray.models.regions import QUESTIONS, Regions


class SubnetworkA(nn.Module):
    """Eq. 12: scores a candidate from features of the item, the user and the pair."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.standardize = Standardize(features)
        self.scorer = Scorer(features, hidden=32)

    def forward(self, features: Tensor) -> Tensor:
        return self.scorer(self.standardize(features))


class SubnetworkB(nn.Module):
    """Eq. 14: how far a user's reports should move each candidate's first-step score.

    The user's latent vector is computed from their reports at request time, so no user is part
    of the model.
    """

    prior: Tensor  # [answers, answers]: how often each pair of true answers occurs
    trust: Tensor  # how well real reports predict target items; simulated ones are 1
    _POSITIONS = 9  # ranks 1, 2-3, 4-7 and so on
    _DIMS = MemoryAttention.HEAD_DIMS

    def __init__(self, regions: Regions) -> None:
        super().__init__()
        self.regions = regions
        answers = regions.answers
        self.register_buffer("prior", torch.full((answers, answers), answers**-2.0))
        self.register_buffer("trust", torch.ones(()))
        self.positions = nn.Embedding(self._POSITIONS, self._DIMS)
        self.latents = nn.Parameter(0.1 * torch.randn(QUESTIONS, answers, self._DIMS))
        self.attention = MemoryAttention(self._DIMS)
        lifts = QUESTIONS * (KERNELS[regions.view] + 1)
        self.weigher = Weigher(self._DIMS + 1 + lifts, lifts)

    def posterior(self, evidence: Tensor) -> Tensor:
        """[users, QUESTIONS, answers], from the reports' log-likelihoods of the same shape."""
        joint = self.prior.log() + evidence[:, 0, :, None] + evidence[:, 1, None, :]
        joint = joint.flatten(1).softmax(-1).view_as(joint)
        return torch.stack([joint.sum(2), joint.sum(1)], dim=1)

    def lifts(self, items: Tensor, posterior: Tensor) -> Tensor:
        """[users, items, features]: how much nearer the reports put the user to each item."""
        prior = torch.stack([self.prior.sum(1), self.prior.sum(0)])
        located = self.regions.locate(items)
        found = [(posterior / prior + 0.05).log().transpose(1, 2).gather(1, located)]
        for question, centres in enumerate(self.regions.centres):
            closeness = view_kernels(self.regions.view, items[..., self.regions.span], centres)
            reported = log_density(closeness, posterior[:, question, :-1])
            found.append(reported - log_density(closeness, prior[question, :-1]))
        return torch.cat(found, dim=-1)

    def forward(self, lifts: Tensor, posterior: Tensor, ranks: Tensor, known: Tensor) -> Tensor:
        """[users, items], before `trust`.

        `ranks` are the items' places in the raw list, from 1. `known` counts target events.
        """
        positions = self.positions(ranks.log2().long().clamp(0, self._POSITIONS - 1))
        latent = torch.einsum("uqa,qad->ud", posterior, self.latents)[:, None].expand_as(positions)
        attended = self.attention(torch.cat([positions, latent], dim=-1))
        coldness = (1 / (1 + known))[:, None, None].expand(*ranks.shape, 1)
        # The network only weighs the lifts, so reports that say nothing move nothing.
        weights = self.weigher(torch.cat([attended, coldness, lifts], dim=-1))
        has_local_data = 1 - posterior[:, :, -1].mean(-1, keepdim=True)
        return has_local_data * (weights * lifts).sum(-1)
