"""Where this process does its tensor work: on the CPU, unless it has been given a GPU.

Networks and arrays live on the CPU between steps, so what is stored never depends on it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Group = TypeVar("Group", bound=tuple)
_device = torch.device("cpu")


def use(device: str) -> None:
    global _device
    _device = torch.device(device)


def put(values: np.ndarray | Tensor) -> Tensor:
    return torch.as_tensor(values).to(_device)


def put_all(group: Group) -> Group:
    """A named tuple of tensors."""
    return type(group)(*map(put, group))


@contextmanager
def holding(network: nn.Module) -> Iterator[None]:
    """Inside, `network` takes tensors that have been `put`."""
    if _device.type == "cpu":  # even a move to nowhere visits every tensor
        yield
        return
    network.to(_device)
    try:
        yield
    finally:
        network.cpu()
