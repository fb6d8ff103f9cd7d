"""What simulated devices do with their slates, many at once in torch: adapt, then re-rank."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.accelerator import holding, put
from decocdr_ray.device.inputs import Arrays, Cohort, adaptation_inputs, scoring_inputs
from decocdr_ray.models import graphs
from decocdr_ray.models.metacdr.model import MetaCDR
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.slates import Slates


def adapt(model: SharedModel, cohort: Cohort, slates: Slates) -> Tensor:
    """[devices, STATE_DIMS]."""
    views = model.space.views
    inputs = adaptation_inputs(cohort, slates.features, slates.sizes, views, graphs.SIZES)
    return _run(graphs.adapt, model.metacdr, inputs)


def score(model: SharedModel, states: Tensor, cohort: Cohort, slates: Slates) -> Slates:
    """The same items in the same places, with the devices' scores."""
    views = model.space.views
    inputs = scoring_inputs(cohort, states.numpy(), slates.features, slates.trust, views)
    scores = _run(graphs.score, model.metacdr, inputs)
    return replace(slates, scores=np.where(slates.filled, scores.numpy(), -np.inf))


@torch.no_grad()
def _run(
    graph: Callable[[MetaCDR, graphs.Tensors], Tensor], model: MetaCDR, inputs: Arrays
) -> Tensor:
    with holding(model):
        return graph(model, {name: put(values) for name, values in inputs.items()}).cpu()
