"""The few collective operations that training needs. Outside a process group they do nothing.

Every worker must make the same calls in the same order, even if its shards are empty. What
they send goes through the CPU, so workers may share a GPU.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, distributed, nn

from decocdr_ray.layout import SHARDS


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own_shards() -> range:
    return range(rank(), SHARDS, size())


def total(values: ArrayLike) -> np.ndarray:
    return add_up(np.array(values, np.float64))


def add_up(values: np.ndarray) -> np.ndarray:
    """`total` in place, for large arrays of which each worker has filled its own part."""
    if size() > 1:
        distributed.all_reduce(torch.from_numpy(values))
    return values


def concatenate(rows: Tensor) -> Tensor:
    """Every worker's rows, in rank order. Their numbers may differ."""
    return rows if size() == 1 else torch.cat(_gather(rows))


def exchange(rows: Tensor, values: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each worker's row numbers with their [rows, dims] values, sent as one message."""
    if size() == 1:
        return [(rows, values)]
    dims, found = values.shape[1], []
    for part in _gather(torch.cat([rows.int().view(torch.float32), values.flatten()])):
        count = len(part) // (dims + 1)
        found.append((part[:count].view(torch.int32).long(), part[count:].view(count, dims)))
    return found


def _gather(rows: Tensor) -> list[Tensor]:
    counts = total(np.eye(size())[rank()] * len(rows)).astype(int)
    padded = torch.empty(max(counts.max(), 1), *rows.shape[1:], dtype=rows.dtype)
    padded[: len(rows)] = rows.cpu()
    parts = [torch.empty_like(padded) for _ in counts]
    distributed.all_gather(parts, padded)
    return [part[:count].to(rows.device) for part, count in zip(parts, counts, strict=True)]


def average_gradients(network: nn.Module) -> None:
    if size() == 1:
        return
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    flat = nn.utils.parameters_to_vector(gradients).cpu() / size()
    distributed.all_reduce(flat)
    for weight, gradient in zip(weights, flat.split([w.numel() for w in weights]), strict=True):
        weight.grad = gradient.view_as(weight).to(weight.device)


def follow_leader(network: nn.Module) -> None:
    """Give every worker the first worker's weights and buffers."""
    if size() > 1:
        for tensor in network.state_dict().values():
            distributed.broadcast(tensor, src=0)
