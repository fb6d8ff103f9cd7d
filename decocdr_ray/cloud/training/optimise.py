"""The training loop of the small dense networks.

A Gaussian prior holds each network near its starting weights, and counts for less the more users
there are. Early stopping would need held-out users, and a small log has too few to tell.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from decocdr_ray.accelerator import holding
from decocdr_ray.cloud.training import team
from decocdr_ray.errors import DecocdrError
from decocdr_ray.progress import Progress


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float
    reach: float  # the prior's standard deviation, for the length of each tensor's change


def optimise(
    network: nn.Module,
    losses: Callable[[np.ndarray], Tensor],
    episodes: np.ndarray,
    users: int,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    """`losses` gives one loss per episode, from inputs that it has `put` on the accelerator.

    This worker's `episodes` come from so many `users`.
    """
    team.follow_leader(network)
    with holding(network):
        weights = list(network.parameters())
        starts = [weight.detach().clone() for weight in weights]
        pull = 1 / (schedule.reach**2 * max(team.total([users])[0], 1))
        optimiser = torch.optim.Adam(weights, schedule.rate, fused=True)
        annealing = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, schedule.steps)
        for step in range(schedule.steps):
            for weight, start in zip(weights, starts, strict=True):
                weight.grad = (weight.detach() - start) * (pull * weight.numel())
            if len(episodes):
                batch = min(schedule.batch, len(episodes))
                losses(rng.choice(episodes, batch, replace=False)).mean().backward()
            team.average_gradients(network)
            optimiser.step()
            annealing.step()
            if step % 20 == 0:
                progress(step / schedule.steps)
    if not all(weight.isfinite().all() for weight in weights):
        raise DecocdrError(f"training {type(network).__name__} diverged; check the settings")
