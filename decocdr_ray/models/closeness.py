"""How close items are in attribute space, at several scales: Eq. 10 with a fixed encoder."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from decocdr_ray.features.views import WORD_BUCKETS, Views

_PLACE_SCALES_KM = (0.06, 0.2, 0.6, 2.0, 6.0, 30.0)
KERNELS = {"text": 3, "facts": 2, "place": len(_PLACE_SCALES_KM), "aligned": 3}
_FAR_KM = 1e4
_FLOOR = 2e-3  # keeps the logarithm finite, and far from everything is just far


def kernel_count(views: Views) -> int:
    return sum(KERNELS[view] for view in views.spans)


def kernels(views: Views, items: Tensor, support: Tensor, cosines: Tensor | None = None) -> Tensor:
    """[..., support, kernels, items] in [0, 1], from [..., items, dims] and [..., support, dims].

    Items come last because theirs is the long axis. `cosines` replaces those of the dense text.
    """
    if items.shape[-1] > views.dims:  # with further columns, products would round differently
        items, support = (rows[..., : views.dims].contiguous() for rows in (items, support))
    found = [
        _powers(cosines.transpose(-1, -2), KERNELS[view])
        if view == "text" and cosines is not None
        else view_kernels(view, items[..., span], support[..., span])
        for view, span in views.spans.items()
    ]
    return torch.cat(found, dim=-2)


def view_kernels(view: str, items: Tensor, support: Tensor) -> Tensor:
    """`kernels` for the columns of one view. A missing attribute is close to nothing."""
    items = items.transpose(-1, -2)
    if view != "place":
        return _powers(support @ items, KERNELS[view])
    # Differences, not a product of matrices, which would lose the metres to rounding.
    pairs = zip(support.split(1, dim=-1), items.contiguous().split(1, dim=-2), strict=True)
    *axes, (support_known, items_known) = pairs
    x, y, z = (theirs - ours for theirs, ours in axes)
    distance = (x * x + y * y + z * z).sqrt() + _FAR_KM * (1 - support_known * items_known)
    # The clamp avoids denormal numbers, which are very slow.
    return torch.stack([distance / -km for km in _PLACE_SCALES_KM], dim=-2).clamp_(min=-30).exp_()


def _powers(cosines: Tensor, count: int) -> Tensor:
    powers = [cosines.clamp(1e-3, 1.0).contiguous()]
    while len(powers) < count:
        powers.append(powers[-1].pow(3))
    return torch.stack(powers, dim=-2)


def exact_text_cosines(views: Views, items: np.ndarray, support: np.ndarray) -> Tensor:
    """[users, items, support] from packed rows, free of the dense vectors' collisions."""
    users, count, _ = support.shape
    apart = WORD_BUCKETS * torch.arange(users)[:, None, None]
    buckets, weights = views.words(support)
    # A row per word that a user's support has, holding its weight in each of those items.
    row_of = torch.zeros(users * WORD_BUCKETS, dtype=torch.int32)
    row_of[buckets + apart] = 1 + torch.arange(buckets.numel(), dtype=torch.int32).view_as(buckets)
    table = torch.zeros(buckets.numel() + 1, count)
    table.index_put_(
        (row_of[buckets + apart], torch.arange(count)[:, None]), weights, accumulate=True
    )
    buckets, weights = views.words(items)
    rows = row_of.take(buckets + apart).flatten(0, 1)
    cosines = embedding_bag(rows, table, mode="sum", per_sample_weights=weights.flatten(0, 1))
    return cosines.view(users, -1, count)


def density(closeness: Tensor, weights: Tensor) -> Tensor:
    """[..., items, kernels]: the weighted mean of `kernels` over the support, in floors."""
    shares = weights / (_FLOOR * weights.sum(-1, keepdim=True).clamp(min=1e-6))
    mean = (shares.unsqueeze(-2) @ closeness.flatten(-2)).squeeze(-2)
    return mean.unflatten(-1, closeness.shape[-2:]).transpose(-1, -2)


def log_density(closeness: Tensor, weights: Tensor) -> Tensor:
    return (density(closeness, weights) + 1).log()


class Sketch(nn.Module):
    """Attribute vectors as a network's input: places become waves of several lengths."""

    waves: Tensor
    _WAVELENGTHS_KM = (0.7, 2.5, 10.0)
    _WAVES_EACH = 10

    def __init__(self, views: Views) -> None:
        super().__init__()
        self.spans, self.directions = views.spans, views.text + views.facts
        lengths = torch.tensor(self._WAVELENGTHS_KM).repeat_interleave(self._WAVES_EACH)
        self.dims = self.directions + 2 * len(lengths) * (views.place > 0) + views.aligned
        self.register_buffer("waves", torch.randn(3, len(lengths)) / lengths)

    def forward(self, items: Tensor) -> Tensor:
        parts = [items[..., : self.directions]]
        if "place" in self.spans:
            place, known = items[..., self.spans["place"]].split([3, 1], dim=-1)
            phase = place @ self.waves
            scale = known * (2 / phase.shape[-1]) ** 0.5
            parts += [phase.sin() * scale, phase.cos() * scale]
        if "aligned" in self.spans:
            parts.append(items[..., self.spans["aligned"]])
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
