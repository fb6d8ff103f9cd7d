"""How close items are in attribute space, at several scales: Eq. 10 with a fixed encoder."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from decocdr_ray.features.views import WORD_BUCKETS, Views

_PLACE_SCALES_KM = (0.06, 0.2, 0.6, 2.0, 6.0, 30.0)
_KERNELS = {"text": 3, "facts": 2, "place": len(_PLACE_SCALES_KM)}
_FLOOR = 2e-3  # keeps the logarithm finite, and far from everything is just far


def kernel_count(views: Views) -> int:
    return sum(_KERNELS[name] for name in views.spans)


def kernels(views: Views, items: Tensor, support: Tensor, cosines: Tensor | None = None) -> Tensor:
    """[..., kernels, items, support] in [0, 1], from [..., items, dims] and [..., support, dims].

    A missing attribute is close to nothing. `cosines` replaces those of the dense text vectors.
    """
    found = []
    for name, span in views.spans.items():
        ours, theirs = items[..., span], support[..., span].transpose(-1, -2)
        if name == "place":
            # Differences, not a product of matrices, which would lose the metres to rounding.
            x, y, z = (ours[..., [axis]] - theirs[..., [axis], :] for axis in range(3))
            known = ours[..., 3:] * theirs[..., 3:, :]
            distance = (x * x + y * y + z * z).sqrt()
            # The clamp avoids denormal numbers, which are very slow.
            found += [(distance / -km).clamp(min=-30).exp() * known for km in _PLACE_SCALES_KM]
        else:
            power = cosines if name == "text" and cosines is not None else ours @ theirs
            power = power.clamp(1e-3, 1)
            for _ in range(_KERNELS[name]):
                found.append(power)
                power = power * power * power
    return torch.stack(found, dim=-3)


def exact_text_cosines(views: Views, items: np.ndarray, support: np.ndarray) -> Tensor:
    """[users, items, support] from packed rows, free of the dense vectors' collisions."""
    users, count, _ = support.shape
    apart = WORD_BUCKETS * torch.arange(users)[:, None, None]
    buckets, weights = views.words(support)
    # A row per word that a user's support has, holding its weight in each of those items.
    row_of = torch.zeros(users * WORD_BUCKETS, dtype=torch.int32)
    row_of[buckets + apart] = 1 + torch.arange(buckets.numel(), dtype=torch.int32).view_as(buckets)
    table = torch.zeros(buckets.numel() + 1, count)
    table.index_put_((row_of[buckets + apart], torch.arange(count)[:, None]), weights, accumulate=True)
    buckets, weights = views.words(items)
    rows = row_of.take(buckets + apart).flatten(0, 1)
    cosines = embedding_bag(rows, table, mode="sum", per_sample_weights=weights.flatten(0, 1))
    return cosines.view(users, -1, count)


def log_density(closeness: Tensor, weights: Tensor) -> Tensor:
    """[..., items, kernels]: the log of the weighted mean of `kernels` over the support."""
    shares = weights / weights.sum(-1, keepdim=True).clamp(min=1e-6)
    density = (closeness @ shares[..., None, :, None]).squeeze(-1)
    return (density / _FLOOR + 1).log().transpose(-1, -2)


class Sketch(nn.Module):
    """Attribute vectors as a network's input: places become waves of several lengths."""

    waves: Tensor
    _WAVELENGTHS_KM = (0.7, 2.5, 10.0)
    _WAVES_EACH = 10

    def __init__(self, views: Views) -> None:
        super().__init__()
        self.directions = views.text + views.facts
        lengths = torch.tensor(self._WAVELENGTHS_KM).repeat_interleave(self._WAVES_EACH)
        self.has_place = views.place > 0
        self.dims = self.directions + 2 * len(lengths) * self.has_place
        self.register_buffer("waves", torch.randn(3, len(lengths)) / lengths)

    def forward(self, items: Tensor) -> Tensor:
        if not self.has_place:
            return items
        directions, place, known = items.split([self.directions, 3, 1], dim=-1)
        phase = place @ self.waves
        scale = known * (2 / phase.shape[-1]) ** 0.5
        return torch.cat([directions, phase.sin() * scale, phase.cos() * scale], dim=-1)
