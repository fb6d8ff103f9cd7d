"""Small layers that both MetaRM and MetaCDR use."""

import torch
from torch import Tensor, nn


class MemoryAttention(nn.Module):
    """Eq. 9: each head attends over learned keys and values; the heads are summed and projected."""

    HEAD_DIMS = 8
    SLOTS = 8

    def __init__(self, out_dims: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.randn(self.SLOTS, self.HEAD_DIMS))
        self.values = nn.Parameter(0.1 * torch.randn(self.SLOTS, self.HEAD_DIMS))
        self.projection = nn.Linear(self.HEAD_DIMS, out_dims, bias=False)

    def forward(self, vectors: Tensor, value_shift: Tensor | float = 0.0) -> Tensor:
        """[batch, items, heads * HEAD_DIMS] to [batch, items, out_dims].

        `value_shift`, [batch, SLOTS, HEAD_DIMS], is one device's change to the values.
        """
        keys = self.keys / self.HEAD_DIMS**0.5
        # Slots come before items: a softmax over a short last axis is several times slower.
        heads = vectors.transpose(-1, -2).split(self.HEAD_DIMS, dim=-2)
        attention = torch.stack([(keys @ head).softmax(-2) for head in heads]).sum(0)
        return self.projection(attention.transpose(-1, -2) @ (self.values + value_shift))


class Scorer(nn.Module):
    """A linear term plus a small MLP. It starts at zero, so training starts from no opinion."""

    def __init__(self, in_dims: int, hidden: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_dims, 1, bias=False)
        self.hidden = nn.Linear(in_dims, hidden)
        self.out = nn.Linear(hidden, 1, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.out.weight)

    def forward(self, features: Tensor) -> Tensor:
        return (self.linear(features) + self.out(self.hidden(features).relu())).squeeze(-1)


class Weigher(nn.Module):
    """An MLP that says how much each of some signals counts. It starts at zero."""

    def __init__(self, in_dims: int, signals: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(in_dims, 8), nn.Linear(8, signals)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, context: Tensor) -> Tensor:
        return self.out(self.hidden(context).tanh())


class Standardize(nn.Module):
    """Centres and scales features by figures taken once from the training data."""

    mean: Tensor
    scale: Tensor

    def __init__(self, dims: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dims))
        self.register_buffer("scale", torch.ones(dims))

    def measure(self, features: Tensor) -> None:
        """`features` is [rows, dims]."""
        if len(features) > 1:
            self.mean, self.scale = features.mean(0), features.std(0).clamp(min=0.05)

    def forward(self, features: Tensor) -> Tensor:
        """`features` may be the leading columns only."""
        dims = features.shape[-1]
        return ((features - self.mean[:dims]) / self.scale[:dims]).clamp(-12, 12)
