"""Metric-based re-ranking: TransGate (Eq. 9) and the score (Eq. 10)."""

from collections.abc import Container

import torch
from torch import Tensor, nn

from decocdr_ray.models.closeness import log_density
from decocdr_ray.models.layers import MemoryAttention, Scorer
from decocdr_ray.models.metacdr.inputs import CODE_DIMS, DOMAINS, Experience, Personal


class MetricScore(nn.Module):
    """Scores items by their density under the device's local events: once in the GFE's learned
    space, and once per fixed scale of each attribute view."""

    def __init__(self, kernels: int, statistics: int, without: Container[str]) -> None:
        super().__init__()
        self.without = without
        self.trans_gate = MemoryAttention(CODE_DIMS)
        self.scorer = Scorer(kernels + statistics + 3, hidden=16)

    def forward(
        self,
        embeddings: Tensor,
        statistics: Tensor,
        closeness: Tensor,
        support: tuple[Tensor, Tensor],
        seen: Experience,
        own: Personal,
    ) -> Tensor:
        """[devices, items]: a correction to the cloud's score, zero without local events."""
        in_domain = (seen.domains[..., None] == torch.arange(DOMAINS)).float()
        gates = (in_domain * 2 * own.domain_gates.sigmoid()).sum(-1)
        weights = seen.local.weights * gates
        mass = (seen.local.present * gates).sum(-1, keepdim=True)
        queries = embeddings
        if "trans_gate" not in self.without:
            queries = queries + self.trans_gate(embeddings, own.gate_values)
        coldness = 1 / (1 + seen.target.present.sum(-1, keepdim=True))
        confidence = mass / (mass + 2)
        features = [
            log_density(closeness, weights) / 2 - 1,
            _log_posterior(queries, *support, weights)[..., None]
            * float("gfe" not in self.without),
            statistics,
            torch.stack([coldness, confidence], dim=-1).expand(-1, queries.shape[1], -1),
        ]
        gate = confidence * 2 * own.metric_gate[:, 0].sigmoid()
        return gate * self.scorer(torch.cat(features, dim=-1))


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
