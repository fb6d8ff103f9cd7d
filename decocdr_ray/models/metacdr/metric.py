"""Metric-based re-ranking: TransGate (Eq. 9) and the score (Eq. 10)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from decocdr_ray.config import DeviceSettings
from decocdr_ray.models.closeness import density
from decocdr_ray.models.layers import MemoryAttention
from decocdr_ray.models.metacdr.inputs import CODE_DIMS, DOMAINS, Events, Personal
from decocdr_ray.models.metacdr.mel import Embeddings
from decocdr_ray.models.metacdr.mixture import Mixture, log_lift


class Support(NamedTuple):
    """A device's local events, as the scored items are compared with them."""

    events: Events
    domains: Tensor
    means: Tensor  # of their codes in the GFE's space
    log_variances: Tensor
    closeness: Tensor  # their `kernels` at the items


class Usual(NamedTuple):
    """What the device's target events say. The cloud's score has counted that already."""

    densities: Tensor  # [devices, items, kernels]
    size: Tensor  # [devices, 1, 1]: the number of events


class MetricScore(nn.Module):
    """Scores items by their density under the device's local events: once in the GFE's learned
    space, and once per fixed scale of each attribute view."""

    def __init__(self, kernels: int, settings: DeviceSettings) -> None:
        super().__init__()
        self.without, self.kind = settings.without, settings.score
        self.trans_gate = MemoryAttention(CODE_DIMS)
        self.mixture = Mixture(kernels)
        self.slopes = nn.Parameter(torch.zeros(kernels))
        self.code_weight = nn.Parameter(torch.zeros(()))
        self.log_local_weight = nn.Parameter(torch.zeros(()))
        self.strength = nn.Parameter(torch.ones(()))

    def forward(self, items: Embeddings, support: Support, usual: Usual, own: Personal) -> Tensor:
        """[devices, items]: a correction to the cloud's score, zero without local events."""
        domains = torch.arange(DOMAINS, device=support.domains.device)
        in_domain = (support.domains[..., None] == domains).float()
        gates = (in_domain * 2 * own.domain_gates.sigmoid()).sum(-1)
        weights = support.events.weights * gates
        size = (support.events.present * gates).sum(-1)[:, None, None]
        queries = items.codes
        if "trans_gate" not in self.without:
            queries = queries + self.trans_gate(items.codes, own.gate_values)
        in_codes = _log_posterior(queries, support.means, support.log_variances, weights)
        if self.kind == "density":
            return in_codes * (size[..., 0] > 0).float()

        # Local and target events are pooled, each side by the root of its size.
        local = size / (size + 1e-6).sqrt() * self.log_local_weight.exp()
        share = local / (local + usual.size.sqrt()).clamp(min=1e-6)
        pooled = share * density(support.closeness, weights) + (1 - share) * usual.densities
        kernel_weights = self.mixture.weights(items.backgrounds, items.reach)

        def affinity(densities: Tensor, events: Tensor) -> Tensor:
            confidence = events / (events + 2)
            lifts = ((1 + densities).log() - items.backgrounds) * confidence
            mixed = log_lift(kernel_weights, densities * confidence)
            return self.strength * mixed + (lifts * self.slopes).sum(-1)

        correction = affinity(pooled, size + usual.size) - affinity(usual.densities, usual.size)
        if "gfe" not in self.without:
            correction = correction + self.code_weight * in_codes * (size / (size + 2))[..., 0]
        return 2 * own.metric_gate[:, 0].sigmoid() * correction


def _log_posterior(
    queries: Tensor, means: Tensor, log_variances: Tensor, weights: Tensor
) -> Tensor:
    """Eq. 10 in log space, tempered by the number of dimensions. [devices, items]."""
    precisions = (-log_variances).exp()
    energy = (
        queries.square() @ precisions.transpose(1, 2)
        - 2 * queries @ (means * precisions).transpose(1, 2)
        + (means.square() * precisions + log_variances).sum(-1)[:, None]
    )
    shares = weights / weights.sum(-1, keepdim=True).clamp(min=1e-6)
    log_shares = shares.clamp(min=1e-12).log() - 1e4 * (weights <= 0).float()
    mixture = (log_shares[:, None] - energy / CODE_DIMS).logsumexp(-1)
    return -(1 + mixture.neg().relu()).log() + mixture.relu()  # far outliers count for little
