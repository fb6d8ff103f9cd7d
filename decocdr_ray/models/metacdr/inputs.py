"""What MetaCDR reads, and the layout of what it keeps."""

from typing import NamedTuple

from torch import Tensor

from decocdr_ray.models.layers import MemoryAttention

CODE_DIMS = 16
MAX_LOCAL_EVENTS = 200
MAX_TARGET_EVENTS = 32
NEGATIVES = 32
DOMAINS = 16  # local domains with a gate of their own; any further ones share the last


class Events(NamedTuple):
    """Each device's distinct items, padded with counts of zero."""

    content: Tensor  # [devices, events, dims]
    counts: Tensor  # [devices, events]
    ages: Tensor  # [devices, events]: 0 for the newest of these events, 1 for the oldest

    @property
    def weights(self) -> Tensor:
        return self.counts.pow(0.75) * (-3 * self.ages).exp()

    @property
    def lasting_weights(self) -> Tensor:
        """For reports, which are rare and must hold for long."""
        return self.counts.sqrt()

    @property
    def present(self) -> Tensor:
        return self.counts.clamp(max=1)


class Experience(NamedTuple):
    """All that a device has seen."""

    local: Events
    domains: Tensor  # [devices, local events]: each event's gate
    target: Events


class Candidates(NamedTuple):
    content: Tensor  # [devices, items, dims]
    statistics: Tensor  # [devices, items, statistics], standardized by the cloud
    scores: Tensor  # [devices, items], from MetaRM's first step


class Personal(NamedTuple):
    """A device's own changes to the shared weights. A new device has zeros."""

    code_scale: Tensor
    code_spread: Tensor
    warm_up_matrix: Tensor
    warm_up_shift: Tensor
    gate_values: Tensor
    domain_gates: Tensor
    metric_gate: Tensor
    metric_bias: Tensor

    @classmethod
    def of(cls, state: Tensor) -> "Personal":
        """Views into [devices, STATE_DIMS]."""
        parts = state.split(PART_SIZES, dim=-1)
        return cls(*(part.reshape(-1, *shape) for part, shape in zip(parts, _SHAPES, strict=True)))


_SHAPES = [
    (1, CODE_DIMS),
    (1, CODE_DIMS),
    (CODE_DIMS, CODE_DIMS),
    (1, CODE_DIMS),
    (MemoryAttention.SLOTS, MemoryAttention.HEAD_DIMS),
    (1, DOMAINS),
    (1, 1),
    (1, 1),
]
PART_SIZES = [rows * columns for rows, columns in _SHAPES]
STATE_DIMS = sum(PART_SIZES)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over the last axis; zero where there is no weight."""
    return (values * weights).sum(-1) / weights.sum(-1).clamp(min=1e-6)
