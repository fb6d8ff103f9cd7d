"""MetaCDR's two pure functions: adapt a state, and score a slate with it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from decocdr_ray.config import DeviceSettings
from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch, kernel_count, kernels
from decocdr_ray.models.metacdr.gfe import GeneralizedFeatureEncoder
from decocdr_ray.models.metacdr.inputs import (
    PART_SIZES,
    Candidates,
    Experience,
    Personal,
    weighted_mean,
)
from decocdr_ray.models.metacdr.mel import MetaEmbeddingLearner
from decocdr_ray.models.metacdr.metric import MetricScore

_STATE_LIMIT = 4.0


class MetaCDR(nn.Module):
    """The shared weights, meta-learned on the cloud together with the step sizes of `adapt`."""

    def __init__(self, views: Views, statistics: int, settings: DeviceSettings) -> None:
        super().__init__()
        self.views, self.statistics, self.steps = views, statistics, settings.adapt_steps
        self.without = settings.without
        self.sketch = Sketch(views)
        self.gfe = GeneralizedFeatureEncoder(self.sketch.dims, settings)
        self.mel = MetaEmbeddingLearner(statistics, settings.local_weight)
        self.metric = MetricScore(kernel_count(views), statistics, settings.without)
        self.log_rates = nn.Parameter(torch.full((len(PART_SIZES),), -1.0))

    def adapt(self, state: Tensor, seen: Experience, negatives: Tensor) -> Tensor:
        """Algorithm 1 in a few gradient steps: [devices, STATE_DIMS] in and out.

        `negatives`, [devices, NEGATIVES, dims], are target items that the person passed over.
        """
        judged = torch.cat([seen.target.content, negatives], dim=1)
        closeness = kernels(self.views, judged, seen.local.content)
        local, judged = self.sketch(seen.local.content), self.sketch(judged)
        for step in range(self.steps):
            # No term of the sum holds two devices, so each row of the gradient is one device's.
            gradient = torch.func.grad(self._loss)(state, seen, local, judged, closeness, step)
            # Each part moves by at most its own rate, however odd the events are.
            moves = [
                rate * part * (1 + part.square().sum(-1, keepdim=True)).rsqrt()
                for rate, part in zip(
                    self.log_rates.exp(), gradient.split(PART_SIZES, -1), strict=True
                )
            ]
            state = (state - torch.cat(moves, dim=-1)).clamp(-_STATE_LIMIT, _STATE_LIMIT)
        return state

    def score(self, state: Tensor, seen: Experience, slate: Candidates, trust: Tensor) -> Tensor:
        """[devices, items]: the cloud's score plus the gated correction."""
        own = Personal.of(state)
        support = self.gfe(self.sketch(seen.local.content), own)
        codes, _ = self.gfe(self.sketch(slate.content), own)
        closeness = kernels(self.views, slate.content, seen.local.content)
        correction = self._correct(codes, slate.statistics, closeness, support, seen, own)
        return slate.scores + trust * correction

    def _correct(
        self,
        codes: Tensor,
        statistics: Tensor,
        closeness: Tensor,
        support: tuple[Tensor, Tensor],
        seen: Experience,
        own: Personal,
    ) -> Tensor:
        if "mel" not in self.without:
            codes = self.mel.warm_up(self.mel.initial(codes, statistics), own)
        return self.metric(codes, statistics, closeness, support, seen, own)

    def _loss(
        self,
        state: Tensor,
        seen: Experience,
        local: Tensor,
        judged: Tensor,
        closeness: Tensor,
        step: int,
    ) -> Tensor:
        own = Personal.of(state)
        used = seen.target.counts.shape[1]
        support = self.gfe(local, own)
        codes, _ = self.gfe(judged, own)
        encoding = self.gfe.loss(local, seen.local.weights, judged[:, used:], own, step)
        warming = self.mel.loss(
            support[0].detach(), seen.local, codes[:, :used].detach(), seen.target, own
        )
        # Eq. 11. Items used long ago have no statistics, so the negatives go without them too.
        blank = codes.new_zeros(*codes.shape[:2], self.statistics)
        logits = self._correct(codes, blank, closeness, support, seen, own)
        logits = logits - logits[:, used:].mean(-1, keepdim=True) + own.metric_bias[:, 0]
        ranking = weighted_mean(softplus(-logits[:, :used]), seen.target.present)
        ranking = ranking + softplus(logits[:, used:]).mean(-1)
        evidence = seen.target.present.sum(-1)
        return (encoding + warming + ranking * evidence / (evidence + 4)).sum()
