"""The towers as PyTorch's and TorchRec's own recipes train them, on the same batches."""

import time

import numpy as np
import torch
from torch import Tensor, nn

from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.batches import Batch, BatchSampler
from decocdr_ray.cloud.training.towers import loss
from decocdr_ray.features.views import Views
from decocdr_ray.models.towers import UserTower

NO_PROFILE = Views(0, 1, 0)
Recipe = tuple[nn.Module, list[torch.optim.Optimizer]]


class Towers(nn.Module):
    def __init__(self, table: nn.Module, dims: int, *, in_batch: bool = False) -> None:
        super().__init__()
        self.table, self.users, self.in_batch = table, UserTower(NO_PROFILE, dims), in_batch

    def forward(self, batch: Batch) -> Tensor:
        batch = batch._replace(users=torch.zeros_like(batch.users))
        if self.in_batch:
            batch = batch._replace(negatives=batch.positives[batch.wanted])
        return loss(self.users, self.look_up(batch.rows), torch.zeros(1, 1), batch)

    def look_up(self, rows: Tensor) -> Tensor:
        return self.table(rows)


def dense_adam(items: int, dims: int) -> Recipe:
    model = nn.parallel.DistributedDataParallel(
        Towers(nn.Embedding(items, dims), dims), gradient_as_bucket_view=True
    )
    return model, [torch.optim.Adam(model.parameters(), fused=True)]


def sparse_adam(items: int, dims: int) -> Recipe:
    towers = Towers(nn.Embedding(items, dims, sparse=True), dims, in_batch=True)
    return nn.parallel.DistributedDataParallel(towers), [
        torch.optim.SparseAdam(towers.table.parameters()),
        torch.optim.Adam(towers.users.parameters(), fused=True),
    ]


def torchrec_fused(items: int, dims: int) -> Recipe:
    """A table that its planner shards, with row-wise Adagrad fused into the backward pass."""
    import torchrec
    from torchrec.optim.apply_optimizer_in_backward import apply_optimizer_in_backward
    from torchrec.optim.rowwise_adagrad import RowWiseAdagrad

    class Sharded(Towers):
        def look_up(self, rows: Tensor) -> Tensor:
            lengths = torch.tensor([len(rows)])
            keyed = torchrec.KeyedJaggedTensor(["item"], rows, lengths=lengths)
            return self.table(keyed)["item"].values()

    config = torchrec.EmbeddingConfig(items, dims, "vectors", feature_names=["item"])
    table = torchrec.EmbeddingCollection([config], device=torch.device("meta"))
    apply_optimizer_in_backward(RowWiseAdagrad, table.parameters(), {"lr": 0.03})
    towers = Sharded(table, dims)
    model = torchrec.distributed.DistributedModelParallel(towers, device=torch.device("cpu"))
    return model, [torch.optim.Adam(towers.users.parameters(), fused=True)]


def examples_a_second(recipe: Recipe, sampler: BatchSampler, users: int, steps: int) -> float:
    model, optimisers = recipe
    examples = started = 0
    for step in range(-2, steps):
        if step == 0:
            examples, started = 0, time.perf_counter()
        batch = sampler.draw(users)
        model.zero_grad()
        model(batch).backward()
        for optimiser in optimisers:
            optimiser.step()
        examples += int(batch.wanted.sum())
    return float(team.total(np.array([examples]))[0]) / (time.perf_counter() - started)
