"""Eq. 10 as a mixture: an item is taken for its general appeal, or because it is close to
something that the person has used."""

import torch
from torch import Tensor, nn

TYPICAL_BACKGROUND = 3.0


class Mixture(nn.Module):
    """Weighs a person's density at an item, per kernel, against everybody's density there.

    The kernels add up before the logarithm. So being far from everything costs a popular item
    little, and what is learned from short histories holds for long ones.
    """

    def __init__(self, kernels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.full((kernels,), -1.0))
        self.tempering = nn.Parameter(torch.zeros(kernels))

    def weights(self, backgrounds: Tensor, reach: Tensor) -> Tensor:
        """[..., kernels]. `backgrounds` is everybody's `log_density`; `reach` is the item's own
        log-weight of each kernel."""
        tempered = backgrounds + self.tempering * (backgrounds - TYPICAL_BACKGROUND)
        return (self.bias + reach - tempered).clamp(max=10).exp()


def log_lift(weights: Tensor, densities: Tensor) -> Tensor:
    """How much likelier an item is than without the person's `densities` (from `density`)."""
    return (1 + (weights * densities).sum(-1)).log()
