"""The training loop of the small dense networks, with early stopping on held-out users."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from decocdr_ray.cloud.training import team
from decocdr_ray.progress import Progress

# Takes episode numbers and returns one loss per episode.
Losses = Callable[[np.ndarray], Tensor]

_CHECKS = 10
_PATIENCE = 4
_MAX_VALIDATION = 2048


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float
    decay: float


def optimise(
    network: nn.Module,
    losses: Losses,
    episodes: np.ndarray,
    held_out: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    """Train on `episodes` and keep the weights that did best where `held_out[episode]`."""
    training = episodes[~held_out[episodes]]
    validation = rng.permutation(episodes[held_out[episodes]])[:_MAX_VALIDATION]
    optimiser = torch.optim.AdamW(
        network.parameters(), schedule.rate, weight_decay=schedule.decay, fused=True
    )
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(schedule.steps, 1))
    team.follow_leader(network)
    best_loss, best_weights, checks_since = np.inf, {}, 0
    for step in range(schedule.steps + 1):
        if step % max(schedule.steps // _CHECKS, 1) == 0 or step == schedule.steps:
            loss = mean_loss(losses, validation, schedule.batch)
            # With nobody held out every loss is zero, and the last weights win.
            if loss <= best_loss:
                best_loss, best_weights, checks_since = loss, copy.deepcopy(network.state_dict()), 0
            else:
                checks_since += 1
            progress(step / max(schedule.steps, 1))
        if step == schedule.steps or checks_since == _PATIENCE:
            break
        optimiser.zero_grad()
        if len(training):
            batch = min(schedule.batch, len(training))
            losses(rng.choice(training, batch, replace=False)).mean().backward()
        team.average_gradients(network)
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        annealing.step()
    network.load_state_dict(best_weights)


@torch.no_grad()
def mean_loss(losses: Losses, episodes: np.ndarray, batch: int) -> float:
    """Over all workers."""
    starts = range(0, len(episodes), batch)
    own = sum(float(losses(episodes[start : start + batch]).sum()) for start in starts)
    summed, count = team.total([own, len(episodes)])
    return summed / max(count, 1)
