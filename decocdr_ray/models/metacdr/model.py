"""MetaCDR's two pure functions: adapt a state, and score a slate with it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from decocdr_ray.config import DeviceSettings
from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch, density, kernel_count, kernels
from decocdr_ray.models.metacdr.gfe import GeneralizedFeatureEncoder
from decocdr_ray.models.metacdr.inputs import (
    PART_SIZES,
    Candidates,
    Experience,
    Personal,
    weighted_mean,
)
from decocdr_ray.models.metacdr.mel import MetaEmbeddingLearner
from decocdr_ray.models.metacdr.metric import MetricScore, Support, Usual

_STATE_LIMIT = 4.0


class MetaCDR(nn.Module):
    """The shared weights, meta-learned on the cloud together with the step sizes of `adapt`."""

    def __init__(self, views: Views, statistics: int, settings: DeviceSettings) -> None:
        super().__init__()
        self.views, self.statistics, self.steps = views, statistics, settings.adapt_steps
        self.without, self.kind = settings.without, settings.score
        self.sketch = Sketch(views)
        self.gfe = GeneralizedFeatureEncoder(self.sketch.dims, settings)
        self.mel = MetaEmbeddingLearner(statistics, views, settings.local_weight)
        self.metric = MetricScore(kernel_count(views), settings)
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
        closeness = kernels(self.views, slate.content, seen.local.content)
        means, log_variances = self.gfe(self.sketch(seen.local.content), own)
        support = Support(seen.local, seen.domains, means, log_variances, closeness)
        usual = Usual(
            density(kernels(self.views, slate.content, seen.target.content), seen.target.weights),
            seen.target.present.sum(-1)[:, None, None],
        )
        codes, _ = self.gfe(self.sketch(slate.content), own)
        correction = self._correct(codes, slate.statistics, support, usual, own)
        if self.kind == "density":  # the cloud's score only breaks ties
            return correction + 1e-4 * slate.scores
        return slate.scores + trust * correction

    def _correct(
        self, codes: Tensor, statistics: Tensor, support: Support, usual: Usual, own: Personal
    ) -> Tensor:
        if "mel" in self.without:
            return self.metric(self.mel.plain(codes, statistics), support, usual, own)
        return self.metric(self.mel(codes, statistics, own), support, usual, own)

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
        means, log_variances = self.gfe(local, own)
        support = Support(seen.local, seen.domains, means, log_variances, closeness)
        codes, _ = self.gfe(judged, own)
        encoding = self.gfe.loss(local, seen.local.weights, judged[:, used:], own, step)
        warming = self.mel.loss(
            means.detach(), seen.local, codes[:, :used].detach(), seen.target, own
        )
        # Eq. 11. Items used long ago have no statistics, so the negatives go without them too.
        blank = codes.new_zeros(*codes.shape[:2], self.statistics)
        nothing = Usual(*[codes.new_zeros(len(codes), 1, 1)] * 2)  # the target events are judged
        logits = self._correct(codes, blank, support, nothing, own)
        logits = logits - logits[:, used:].mean(-1, keepdim=True) + own.metric_bias[:, 0]
        ranking = weighted_mean(softplus(-logits[:, :used]), seen.target.present)
        ranking = ranking + softplus(logits[:, used:]).mean(-1)
        evidence = seen.target.present.sum(-1)
        return (encoding + warming + ranking * evidence / (evidence + 4)).sum()
