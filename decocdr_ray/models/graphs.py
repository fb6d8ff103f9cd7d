"""What a device computes, as functions of named tensors.

Simulated devices call these, and `export.py` traces the same functions for real ones.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.bundle import Sizes
from decocdr_ray.models.metacdr import inputs as metacdr_inputs
from decocdr_ray.models.metacdr.inputs import Candidates, Events, Experience
from decocdr_ray.models.metacdr.model import MetaCDR
from decocdr_ray.models.regions import Regions

Tensors = Mapping[str, Tensor]
SIZES = Sizes(
    state=metacdr_inputs.STATE_DIMS,
    local_events=metacdr_inputs.MAX_LOCAL_EVENTS,
    target_events=metacdr_inputs.MAX_TARGET_EVENTS,
    negatives=metacdr_inputs.NEGATIVES,
    domains=metacdr_inputs.DOMAINS,
)


def tensors(arrays: Mapping[str, np.ndarray]) -> Tensors:
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


def adapt(model: MetaCDR, inputs: Tensors) -> Tensor:
    return model.adapt(inputs["state"], _experience(inputs), inputs["negatives"])


def score(model: MetaCDR, inputs: Tensors) -> Tensor:
    slate = Candidates(inputs["slate_content"], inputs["slate_statistics"], inputs["slate_scores"])
    return model.score(inputs["state"], _experience(inputs), slate, inputs["trust"])


def answer(regions: Regions, inputs: Tensors) -> Tensor:
    local = _events(inputs, "local")
    return regions.answer(local.content, local.lasting_weights)


def _experience(inputs: Tensors) -> Experience:
    return Experience(_events(inputs, "local"), inputs["local_domains"], _events(inputs, "target"))


def _events(inputs: Tensors, side: str) -> Events:
    return Events(*(inputs[f"{side}_{field}"] for field in Events._fields))
