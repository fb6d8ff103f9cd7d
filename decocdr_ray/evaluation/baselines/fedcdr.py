"""In the style of FedCDR: a shared network maps a device's private vector into the target's
space, and only that network is averaged. The private vector joins those of the device's domains."""

from typing import ClassVar

import torch
from torch import Tensor

from decocdr_ray.evaluation.baselines.federated import FACTORS, Devices, Federated, Weights
from decocdr_ray.evaluation.baselines.neural import draw_items
from decocdr_ray.evaluation.baselines.tuning import Options

_HIDDEN = 64
_POSITIVES = 8
_NEGATIVES = 256
_PLAYED_COLD = 0.5


class FedCDR(Federated):
    title = "FedCDR-style"
    grid: ClassVar = {"regularization": (0.01, 0.05, 0.002), "rate": (3e-3, 3e-4, 1e-3, 1e-2)}

    def start(self, domains: int) -> Weights:
        inputs = domains * FACTORS
        hidden = torch.randn(inputs, _HIDDEN) / inputs**0.5
        return {"hidden": hidden, "output": torch.zeros(_HIDDEN + 1, FACTORS)}

    def losses(self, weights: Weights, devices: Devices) -> tuple[Tensor, Tensor]:
        count, taking = len(devices.vectors), devices.present[:, 0]
        vectors = devices.vectors.clone()
        vectors[torch.rand(count) < _PLAYED_COLD, 0] = 0  # or the target's vector would do it all
        mapped = self.target_vectors(weights, devices._replace(vectors=vectors))
        mapped = torch.cat([mapped, torch.ones(count, 1)], dim=1)
        taken = devices.pool[draw_items(devices.taken, torch.arange(count), _POSITIVES)]
        positives = (taken @ mapped[..., None])[..., 0]
        negatives = mapped @ devices.pool[torch.randint(len(devices.pool), (_NEGATIVES,))].T
        losses = positives.logaddexp(negatives.logsumexp(-1, keepdim=True)) - positives
        return losses.mean(-1) @ taking, taking.sum()

    def server(self, weights: Weights, options: Options) -> torch.optim.Optimizer:
        return torch.optim.Adam(weights.values(), options["rate"])

    def target_vectors(self, weights: Weights, devices: Devices) -> Tensor:
        hidden = (devices.vectors.flatten(1) @ weights["hidden"]).tanh()
        return devices.vectors[:, 0] + hidden @ weights["output"][:-1] + weights["output"][-1]
