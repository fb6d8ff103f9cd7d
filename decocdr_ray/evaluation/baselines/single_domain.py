"""The paper's baselines on target data alone: LR, MMoE and a model in the style of SAMN.

They read the product's attributes and profiles, and each item's popularity. The two tasks of the
multi-task models are whether a user takes an item, and whether they take it again.
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from decocdr_ray.evaluation.baselines.coded import Coded
from decocdr_ray.evaluation.baselines.neural import (
    DIMS,
    Examples,
    Network,
    NeuralBaseline,
    embedding,
    log_loss,
)
from decocdr_ray.evaluation.baselines.tuning import Context
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.closeness import Sketch

_FIELDS, _TASKS, _EXPERTS, _HIDDEN = 6, 2, 4, 32
_PLAYED_COLD = 0.2


class _Inputs(NamedTuple):
    users: Tensor  # [n, 1]; the last row stands for an unknown user
    profile: Tensor  # [n, 1, profile dims]
    taste: Tensor  # [n, 1, dims]: the mean of the user's items
    items: Tensor  # [n or 1, m]
    content: Tensor  # [n or 1, m, dims]
    described: Tensor  # the same, and the item's popularity


class _TargetNetwork(Network):
    def __init__(self, data: Coded, context: Context) -> None:
        super().__init__()
        task, settings = data.task, context.bench.settings.features
        space = FeatureSpace.fit(task.pool, "item_id", settings)
        self.content = Sketch(space.views)(space.views.unpack(space.encode(task.pool)))
        space = FeatureSpace.fit(task.profiles, "user_id", settings)
        rows = data.user_ids.to_frame().join(
            task.profiles, on="user_id", how="left", maintain_order="left"
        )
        self.profiles = Sketch(space.views)(space.views.unpack(space.encode(rows)))
        self.sums = torch.from_numpy(data.target.sign() @ self.content.numpy())
        self.sizes = torch.from_numpy(data.target.getnnz(axis=1)).float()
        self.fans = torch.from_numpy(data.target.getnnz(axis=0)).float()
        self.batches = Examples(data.target, data.matrix(task.events.filter(positive=False)))
        self.examples = len(self.batches)
        self.people, self.pool = len(data.user_ids), len(data.item_ids)

    def loss(self) -> Tensor:
        users, items, labels = self.batches.draw()
        return log_loss(self(users, items), labels)

    def inputs(self, users: Tensor, items: Tensor) -> _Inputs:
        sums, sizes, content = self.sums[users], self.sizes[users], self.content[items]
        fans = self.fans[items]
        if self.training:  # the event to predict is no part of any feature
            fans[:, 0] -= 1
            sums = sums - content[:, 0]
            sizes = (sizes - 1) * (torch.rand(len(users)) > _PLAYED_COLD)
        taste = sums * ((sizes > 0) / sizes.clamp(min=1))[:, None]
        known = users.where(sizes > 0, self.people)
        described = torch.cat([content, fans.log1p()[..., None]], dim=-1)
        profile = self.profiles[users, None]
        return _Inputs(known[:, None], profile, taste[:, None], items, content, described)


class _Logistic(_TargetNetwork):
    def __init__(self, data: Coded, context: Context) -> None:
        super().__init__(data, context)
        dims = self.content.shape[1]
        self.user_bias, self.item_bias = embedding(self.people + 1, 1), embedding(self.pool, 1)
        self.attributes = nn.Linear(dims + 1, 1)
        self.by_taste = nn.Parameter(torch.zeros(dims))
        self.by_profile = nn.Parameter(torch.zeros(self.profiles.shape[1], dims))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        x = self.inputs(users, items)
        # Products of attributes are small, so their weights must grow faster than the others.
        crossed = 10 * x.taste * self.by_taste + x.profile @ self.by_profile
        alone = self.user_bias(x.users) + self.item_bias(x.items) + self.attributes(x.described)
        return alone + x.content @ crossed.transpose(1, 2)


class _Mixture(_TargetNetwork):
    """Shared experts, and a softmax gate and a tower per task."""

    def __init__(self, data: Coded, context: Context) -> None:
        super().__init__(data, context)
        dims = self.content.shape[1]
        self.user_ids, self.item_ids = embedding(self.people + 1), embedding(self.pool)
        self.profile = nn.Linear(self.profiles.shape[1], DIMS)
        self.taste, self.crossed = nn.Linear(dims, DIMS), nn.Linear(dims, DIMS)
        self.attributes = nn.Linear(dims + 1, DIMS)
        self.experts = nn.Linear(_FIELDS * DIMS, _EXPERTS * _HIDDEN)
        self.gates = nn.ModuleList(nn.Linear(_FIELDS * DIMS, _EXPERTS) for _ in range(_TASKS))
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(_HIDDEN, DIMS), nn.ReLU(), nn.Linear(DIMS, 1))
            for _ in range(_TASKS)
        )

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        x = self.inputs(users, items)
        fields = torch.broadcast_tensors(
            self.user_ids(x.users),
            self.profile(x.profile),
            self.taste(x.taste),
            self.item_ids(x.items),
            self.attributes(x.described),
            x.content @ (10 * x.taste * self.crossed.weight).transpose(1, 2) + self.crossed.bias,
        )
        stacked = torch.stack(fields, dim=-2)
        tasks = range(_TASKS if self.training else 1)
        return torch.cat([self._logit(self.attend(stacked, task), task) for task in tasks], dim=-1)

    def attend(self, fields: Tensor, task: int) -> Tensor:
        return fields

    def _logit(self, fields: Tensor, task: int) -> Tensor:
        inputs = fields.flatten(-2)
        experts = self.experts(inputs).relu().unflatten(-1, (_EXPERTS, _HIDDEN))
        return self.towers[task](
            (self.gates[task](inputs).softmax(-1)[..., None] * experts).sum(-2)
        )


class _SelectiveAttention(_Mixture):
    """Each task also weighs the fields, before the experts see them."""

    def __init__(self, data: Coded, context: Context) -> None:
        super().__init__(data, context)
        self.queries = nn.Parameter(torch.zeros(_TASKS, _FIELDS, DIMS))

    def attend(self, fields: Tensor, task: int) -> Tensor:
        weights = (fields * self.queries[task]).sum(-1).softmax(-1)
        return fields * (_FIELDS * weights)[..., None]


class LR(NeuralBaseline):
    name = "LR"
    grid: ClassVar = NeuralBaseline.grid | {"rate": (0.03, 0.1)}

    def network(self, data: Coded, context: Context) -> Network:
        return _Logistic(data, context)


class MMoE(NeuralBaseline):
    name = "MMoE"

    def network(self, data: Coded, context: Context) -> Network:
        return _Mixture(data, context)


class SAMN(NeuralBaseline):
    name = "SAMN-style"

    def network(self, data: Coded, context: Context) -> Network:
        return _SelectiveAttention(data, context)
