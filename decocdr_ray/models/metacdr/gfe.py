"""The Generalized Feature Encoder: a Pair-VAE with sample masking (Eq. 5-6)."""

from statistics import NormalDist

import torch
from torch import Tensor, nn

from decocdr_ray.config import DeviceSettings
from decocdr_ray.models.metacdr.inputs import CODE_DIMS, Personal, weighted_mean

_KL_WEIGHT = 0.01  # beta of Eq. 5
_MARGIN = 1.0
_NOISE_ROWS = 61


class GeneralizedFeatureEncoder(nn.Module):
    # Masks and samples come from a published table, which keeps adaptation a pure function.
    noise: Tensor

    def __init__(self, in_dims: int, settings: DeviceSettings) -> None:
        super().__init__()
        self.pair_weight = settings.pair_weight
        self.mask_below = NormalDist().inv_cdf(max(settings.masking, 1e-12))
        self.encoder = nn.Linear(in_dims, 2 * CODE_DIMS)
        self.decoder = nn.Linear(CODE_DIMS, in_dims)
        nn.init.normal_(self.encoder.weight[:CODE_DIMS], std=0.5)
        nn.init.normal_(self.decoder.weight, std=0.02)
        nn.init.zeros_(self.decoder.bias)
        self.register_buffer("noise", torch.randn(_NOISE_ROWS, 2 * CODE_DIMS))

    def forward(self, sketches: Tensor, own: Personal) -> tuple[Tensor, Tensor]:
        """The mean z and the log-variance of each item's code."""
        mean, log_variance = self.encoder(sketches).chunk(2, dim=-1)
        return mean * (1 + own.code_scale), 3 * ((log_variance + own.code_spread - 1) / 3).tanh()

    def loss(
        self, positives: Tensor, weights: Tensor, negatives: Tensor, own: Personal, step: int
    ) -> Tensor:
        """Eq. 6 per device, over all pairs. They are pushed apart only up to a margin."""
        positive_codes, positive_loss = self._negative_elbo(positives, own, step)
        negative_codes, negative_loss = self._negative_elbo(negatives, own, step)
        distances = (
            positive_codes.square().sum(-1, keepdim=True)
            - 2 * positive_codes @ negative_codes.transpose(1, 2)
            + negative_codes.square().sum(-1)[:, None]
        ) / CODE_DIMS
        too_close = (_MARGIN - distances).relu().mean(-1)
        pairs = positive_loss + negative_loss.mean(-1, keepdim=True) + self.pair_weight * too_close
        return weighted_mean(pairs, weights)

    def _negative_elbo(self, sketches: Tensor, own: Personal, step: int) -> tuple[Tensor, Tensor]:
        """Eq. 5 for masked copies, which must rebuild the whole item."""
        _, items, dims = sketches.shape
        rows = (torch.arange(items, device=sketches.device) + 17 * step) % _NOISE_ROWS
        sample, mask = self.noise[rows].chunk(2, dim=-1)
        columns = torch.arange(dims, device=sketches.device) % CODE_DIMS
        kept = (mask > self.mask_below).float()[:, columns]
        mean, log_variance = self(sketches * kept, own)
        rebuilt = self.decoder(mean + sample * (log_variance / 2).exp())
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(-1) / 2
        return mean, (rebuilt - sketches).square().sum(-1) + _KL_WEIGHT * divergence
