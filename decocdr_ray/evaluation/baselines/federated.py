"""Federated rounds on the fleet. Each domain's provider first trains its own BPR vectors.

A fixed share of the devices takes part in training. Every device then gets the shared weights and
the target's item vectors, and ranks the whole pool by itself.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy import sparse
from torch import Tensor

from decocdr_ray.evaluation.baselines.coded import Coded, Scorer
from decocdr_ray.evaluation.baselines.tuning import Baseline, Context, Options
from decocdr_ray.evaluation.method import Bench
from decocdr_ray.evaluation.results import Costs
from decocdr_ray.evaluation.splits import luck
from decocdr_ray.evaluation.task import Task

FACTORS = 32
_DOMAINS = 16
_COHORT = 1024
Weights = dict[str, Tensor]


class Devices(NamedTuple):
    """What some devices hold. Domain 0 is the target."""

    vectors: Tensor  # [devices, domains, FACTORS], with unit variance
    present: Tensor  # [devices, domains]
    taken: sparse.csr_matrix  # [devices, pool]
    pool: Tensor  # [pool, FACTORS + 1]: the last column is the item's bias

    def pick(self, rows: np.ndarray) -> "Devices":
        return Devices(self.vectors[rows], self.present[rows], self.taken[rows], self.pool)


class Federated(Baseline):
    family = "federated"
    rounds = 60
    title: str

    def __init__(self, share: float) -> None:
        self.share, self.name = share, f"{self.title}, {share:.0%} of devices"

    @abstractmethod
    def start(self, domains: int) -> Weights:
        """The shared weights."""

    @abstractmethod
    def losses(self, weights: Weights, devices: Devices) -> tuple[Tensor, Tensor]:
        """The sum of the devices' losses, and how many of them upload each weight."""

    @abstractmethod
    def server(self, weights: Weights, options: Options) -> torch.optim.Optimizer: ...

    @abstractmethod
    def target_vectors(self, weights: Weights, devices: Devices) -> Tensor: ...

    def leads_workers(self, bench: Bench) -> bool:
        return bench.task.events["user_id"].n_unique() * self.share > 2 * _COHORT

    def train(self, data: Coded, options: Options, context: Context) -> Scorer:
        devices = _pretrained(data, options["regularization"], context.seed)
        drawn = np.flatnonzero(luck(context.seed + 4, data.user_ids) < self.share)
        cohorts = [devices.pick(drawn[n : n + _COHORT]) for n in range(0, len(drawn), _COHORT)]
        weights = self.start(devices.present.shape[1])
        server = self.server(weights, options)
        for _ in range(self.rounds * bool(cohorts)):
            seeds = torch.randint(2**31, (len(cohorts),)).tolist()
            calls: list[Callable[[Bench], tuple[int, Weights, Tensor]]] = [
                partial(self._play, number, weights, cohort, seeds[number])
                for number, cohort in enumerate(cohorts)
            ]
            # In a fixed order, so that the sum is the same with any number of workers.
            uploads = sorted(context.workers.map(calls), key=itemgetter(0))
            senders = torch.stack([count for *_, count in uploads]).sum(0).clamp(min=1)
            for name, weight in weights.items():
                weight.grad = torch.stack([each[name] for _, each, _ in uploads]).sum(0) / senders
            torch.nn.utils.clip_grad_norm_(weights.values(), 10)
            server.step()

        def score(rows: np.ndarray) -> np.ndarray:
            vectors = self.target_vectors(weights, devices.pick(rows))
            return (vectors @ devices.pool[:, :-1].T + devices.pool[:, -1]).numpy()

        return score

    def costs(self, task: Task) -> Costs:
        domains = min(1 + len(task.local_domains), _DOMAINS)
        shared = sum(weight.nbytes for weight in self.start(domains).values())
        ids = int(task.pool["item_id"].str.len_bytes().sum())
        down = (self.rounds + 1) * shared + ids + 4 * (FACTORS + 1) * task.pool.height
        return Costs("target events; raw updates", True, down, self.rounds * shared)

    def _play(
        self, number: int, weights: Weights, devices: Devices, seed: int, _bench: Bench
    ) -> tuple[int, Weights, Tensor]:
        """Each device takes one step, so the sum of a cohort's updates is one gradient."""
        own = {name: weight.detach().clone().requires_grad_() for name, weight in weights.items()}
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            loss, senders = self.losses(own, devices)
        gradients = torch.autograd.grad(loss, list(own.values()))
        return number, dict(zip(own, gradients, strict=True)), senders


def _pretrained(data: Coded, regularization: float, seed: int) -> Devices:
    key = Devices, regularization
    if key not in data.task.cache:
        domains = [data.target, *data.local][:_DOMAINS]
        users, items = zip(*(_bpr(taken, regularization, seed) for taken in domains), strict=True)
        present = torch.from_numpy(np.stack([taken.getnnz(axis=1) > 0 for taken in domains], 1))
        data.task.cache[key] = Devices(
            torch.stack(users, 1), present.float(), data.target, items[0]
        )
    return data.task.cache[key]


def _bpr(taken: sparse.csr_matrix, regularization: float, seed: int) -> tuple[Tensor, Tensor]:
    model = BayesianPersonalizedRanking(
        FACTORS, 0.05, regularization, iterations=150, num_threads=1, random_state=seed
    )
    model.fit(taken, show_progress=False)
    users, items = model.user_factors[:, :-1], model.item_factors
    scale = np.sqrt(np.square(users[taken.getnnz(axis=1) > 0]).mean()) + 1e-9
    items[:, :-1] *= scale
    # BPR draws negatives by popularity, which removes popularity from its scores.
    items[:, -1] += np.log(taken.getnnz(axis=0) + 0.1)
    return torch.from_numpy(users / scale), torch.from_numpy(items)
