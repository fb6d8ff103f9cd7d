"""What the baselines that score one pair of user and item at a time have in common."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from decocdr_ray.evaluation.baselines.coded import Coded, Scorer
from decocdr_ray.evaluation.baselines.tuning import Baseline, Context, Options

DIMS = 16
NEGATIVES = 4
BATCH = 256
_STEPS = (30, 3000)
_PAIRS_AT_ONCE = 1 << 14


class Network(nn.Module):
    """`forward(users [n], items [n, m])` gives [n, m, tasks] logits; task 0 is "takes it"."""

    examples: int

    @abstractmethod
    def loss(self) -> Tensor:
        """On a random batch."""


class Examples:
    """Taken pairs, each with negatives: half of them logged if the user has any, or all drawn."""

    def __init__(self, taken: sparse.csr_matrix, shown: sparse.csr_matrix | None = None) -> None:
        pairs = taken.tocoo()
        self.users, self.items = (torch.tensor(axis, dtype=torch.int64) for axis in pairs.coords)
        self.counts, self._pool, self._shown = torch.tensor(pairs.data), taken.shape[1], shown

    def __len__(self) -> int:
        return len(self.users)

    def draw(self) -> tuple[Tensor, Tensor, Tensor]:
        """Users [BATCH], items [BATCH, 1 + NEGATIVES] and labels for "takes" and "takes again"."""
        batch = torch.randint(len(self), (BATCH,))
        users, items = self.users[batch], torch.randint(self._pool, (BATCH, 1 + NEGATIVES))
        items[:, 0] = self.items[batch]
        if self._shown is not None:
            logged = draw_items(self._shown, users, NEGATIVES // 2)
            items[:, -logged.shape[1] :] = logged.where(logged >= 0, items[:, -logged.shape[1] :])
        labels = torch.zeros(*items.shape, 2)
        labels[:, 0] = (self.counts[batch, None] > torch.arange(2)).float()
        return users, items, labels


def draw_items(matrix: sparse.csr_matrix, users: Tensor, count: int) -> Tensor:
    """[users, count] random items of each user's row; -1 if it is empty."""
    starts, stops = (torch.tensor(matrix.indptr[users.numpy() + n, None]).long() for n in (0, 1))
    places = starts + (torch.rand(len(users), count, dtype=torch.float64) * (stops - starts)).long()
    found, has = torch.full_like(places, -1), (stops > starts)[:, 0]
    found[has] = torch.from_numpy(matrix.indices[places[has].numpy()]).long()
    return found


def log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels[..., : logits.shape[-1]])


def embedding(rows: int, dims: int = DIMS, spread: float = 0.01) -> nn.Embedding:
    return nn.Embedding.from_pretrained(spread * torch.randn(rows, dims), freeze=False)


class NeuralBaseline(Baseline):
    grid: ClassVar = {"decay": (1e-4, 1e-5, 1e-3), "rate": (0.01, 0.003), "epochs": (10, 3, 30)}

    @abstractmethod
    def network(self, data: Coded, context: Context) -> Network: ...

    def train(self, data: Coded, options: Options, context: Context) -> Scorer:
        network = self.network(data, context)
        optimiser = torch.optim.Adam(
            network.parameters(), options["rate"], weight_decay=options["decay"], fused=True
        )
        steps = int(np.clip(options["epochs"] * network.examples / BATCH, *_STEPS))
        cooling = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, steps)
        torch.set_flush_denormal(True)  # decay drives unused weights there, and those are slow
        for _ in range(steps):
            optimiser.zero_grad()
            network.loss().backward()
            optimiser.step()
            cooling.step()
        torch.set_flush_denormal(False)
        for weights in network.eval().requires_grad_(False).parameters():
            weights[weights.abs() < 1e-10] = 0
        pool = torch.arange(len(data.item_ids))

        def score(rows: np.ndarray) -> np.ndarray:
            batches = torch.from_numpy(rows).split(_PAIRS_AT_ONCE // len(pool) + 1)
            return torch.cat([network(users, pool[None])[..., 0] for users in batches]).numpy()

        return score
