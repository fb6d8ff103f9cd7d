"""What simulated devices do with their slates, many at once in torch: adapt, then re-rank."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.device.inputs import Cohort, adaptation_inputs, scoring_inputs
from decocdr_ray.models import graphs
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.slates import Slates


@torch.no_grad()
def adapt(model: SharedModel, cohort: Cohort, slates: Slates) -> Tensor:
    """[devices, STATE_DIMS]."""
    views = model.space.views
    inputs = adaptation_inputs(cohort, slates.features, slates.sizes, views, graphs.SIZES)
    return graphs.adapt(model.metacdr, graphs.tensors(inputs))


@torch.no_grad()
def score(model: SharedModel, states: Tensor, cohort: Cohort, slates: Slates) -> Slates:
    """The same items in the same places, with the devices' scores."""
    views = model.space.views
    inputs = scoring_inputs(cohort, states.numpy(), slates.features, slates.trust, views)
    scores = graphs.score(model.metacdr, graphs.tensors(inputs))
    return replace(slates, scores=np.where(slates.filled, scores.numpy(), -np.inf))
