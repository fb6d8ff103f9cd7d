"""CoNet: a tower per domain, whose layers also receive the other tower's activations.

All local domains together are its source domain, so it needs everybody's logs in one place.
"""

from itertools import pairwise
from typing import ClassVar

import torch
from scipy import sparse
from torch import Tensor, nn

from decocdr_ray.evaluation.baselines.coded import Coded
from decocdr_ray.evaluation.baselines.neural import (
    DIMS,
    Examples,
    Network,
    NeuralBaseline,
    draw_items,
    embedding,
    log_loss,
)
from decocdr_ray.evaluation.baselines.tuning import Context

_WIDTHS = (3 * DIMS, 32, 16)
_SPARSITY = 1e-4


class _CrossNetwork(Network):
    def __init__(self, data: Coded) -> None:
        super().__init__()
        nothing = sparse.csr_matrix((len(data.user_ids), 1))
        self.taken = [data.target, sparse.hstack([nothing, *data.local], format="csr")]
        self.batches = [Examples(taken) for taken in self.taken]
        self.examples = max(map(len, self.batches))
        self.users = embedding(len(data.user_ids), spread=0.1)
        # Row 0 stands for no item.
        self.items = nn.ModuleList(
            embedding(1 + taken.shape[1], spread=0.1) for taken in self.taken
        )
        self.towers = nn.ModuleList(
            nn.ModuleList(nn.Linear(*widths) for widths in pairwise(_WIDTHS)) for _ in self.taken
        )
        self.crossings = nn.ModuleList(
            nn.Linear(*widths, bias=False) for widths in pairwise(_WIDTHS)
        )
        self.heads = nn.ModuleList(nn.Linear(_WIDTHS[-1], 1) for _ in self.taken)
        self.popularity = torch.from_numpy(data.target.getnnz(axis=0) + 0.5).log().float()
        self.favourites = torch.from_numpy(self.taken[1].argmax(axis=1).A1).long()
        self.favourites[self.taken[1].getnnz(axis=1) == 0] = -1

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return self._logits(0, users, items, self.favourites[users, None])

    def loss(self) -> Tensor:
        loss = _SPARSITY * torch.cat([w.flatten() for w in self.crossings.parameters()]).abs().sum()
        for domain, batches in enumerate(self.batches):
            if len(batches):
                users, items, labels = batches.draw()
                partner = draw_items(self.taken[1 - domain], users, 1)
                logits = self._logits(domain, users, items, partner)
                loss = loss + log_loss(logits, labels) * len(batches) / self.examples
        return loss

    def _logits(self, domain: int, users: Tensor, items: Tensor, partner: Tensor) -> Tensor:
        """`partner` is an item of the same user in the other domain, or -1."""
        user = self.users(users[:, None])
        own, other = (
            torch.cat(torch.broadcast_tensors(user, item, 3 * user * item), dim=-1)
            for item in (self.items[domain](items + 1), self.items[1 - domain](partner + 1))
        )
        layers = zip(self.towers[domain], self.towers[1 - domain], self.crossings, strict=True)  # type: ignore[call-overload]
        for ours, theirs, crossing in layers:
            own, other = (
                (ours(own) + crossing(other)).relu(),
                (theirs(other) + crossing(own)).relu(),
            )
        # With few target events, the towers can't find popularity before they overfit.
        prior = (self.popularity[items] - self.popularity.mean())[..., None] if domain == 0 else 0
        return self.heads[domain](own) + prior


class CoNet(NeuralBaseline):
    name = "CoNet"
    family = "pooled"
    grid: ClassVar = {"decay": (1e-4, 1e-5, 3e-5), "rate": (0.03, 0.01), "epochs": (10, 3, 25)}

    def network(self, data: Coded, context: Context) -> Network:
        return _CrossNetwork(data)
