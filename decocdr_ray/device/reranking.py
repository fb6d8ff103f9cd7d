"""What a device does with a slate: adapt to its own events, then re-rank."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.device.cohort import Cohort
from decocdr_ray.models.metacdr.inputs import NEGATIVES, STATE_DIMS, Candidates
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.slates import Slates


@torch.no_grad()
def adapt(model: SharedModel, cohort: Cohort, slates: Slates) -> Tensor:
    """[devices, STATE_DIMS]. The negatives are what the person passed over, then slate items."""
    spread = np.arange(NEGATIVES) * slates.sizes[:, None] // NEGATIVES
    packed = np.take_along_axis(slates.features, spread, axis=1)["content"]
    negatives = model.space.views.unpack(packed * (slates.sizes > 0)[:, None, None])
    shown = cohort.passed_over.counts > 0
    negatives[:, : shown.shape[1]][shown] = cohort.passed_over.content[shown]
    return model.metacdr.adapt(torch.zeros(len(negatives), STATE_DIMS), cohort.seen, negatives)


@torch.no_grad()
def score(model: SharedModel, states: Tensor, cohort: Cohort, slates: Slates) -> Slates:
    """The same items in the same places, with the devices' scores.

    The correction goes on top of the first step's score. The slate's own order already reflects
    the device's reports, and would count the same local events twice.
    """
    candidates = Candidates(
        model.space.views.unpack(slates.features["content"]),
        torch.from_numpy(slates.features["statistics"].astype(np.float32)),
        torch.from_numpy(slates.features["raw_score"].copy()),
    )
    scores = model.metacdr.score(states, cohort.seen, candidates, torch.tensor(slates.trust))
    return replace(slates, scores=np.where(slates.filled, scores.numpy(), -np.inf))
