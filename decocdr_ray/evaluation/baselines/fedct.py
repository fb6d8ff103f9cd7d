"""FedCT: a Gaussian code per device, and a linear encoder and decoder per domain."""

from typing import ClassVar

import torch
from torch import Tensor

from decocdr_ray.evaluation.baselines.federated import FACTORS, Devices, Federated, Weights
from decocdr_ray.evaluation.baselines.tuning import Options

_CODE = 2 * FACTORS
_KL_WEIGHT = 0.1


class FedCT(Federated):
    title = "FedCT"
    grid: ClassVar = {"regularization": (0.01, 0.05, 0.002), "rate": (0.3, 0.03, 0.1, 1.0)}

    def start(self, domains: int) -> Weights:
        encoders = torch.randn(domains, FACTORS, _CODE) / _CODE**0.5
        return {"encoders": encoders, "decoders": encoders.transpose(1, 2).clone()}

    def losses(self, weights: Weights, devices: Devices) -> tuple[Tensor, Tensor]:
        mean, spread = _code(weights, devices)
        code = mean + spread * torch.randn_like(mean)
        encoded = torch.einsum("udf,dfc->udc", devices.vectors, weights["encoders"])
        decoded = torch.einsum("uc,dcf->udf", code, weights["decoders"])
        errors = (encoded - code[:, None]).square().sum(-1)
        errors = errors + (decoded - devices.vectors).square().sum(-1)
        return (errors * devices.present).sum() / 2, devices.present.sum(0)[:, None, None]

    def server(self, weights: Weights, options: Options) -> torch.optim.Optimizer:
        """It moves half-way to the mean of the uploaded weights."""
        return torch.optim.SGD(weights.values(), options["rate"] / 2)

    def target_vectors(self, weights: Weights, devices: Devices) -> Tensor:
        return _code(weights, devices)[0] @ weights["decoders"][0]


@torch.no_grad()
def _code(weights: Weights, devices: Devices) -> tuple[Tensor, Tensor]:
    """Each device's mean and spread. The two squared errors and the KL term are quadratic in the
    code, so a device solves for their minimum instead of stepping towards it."""
    encoders, decoders = weights["encoders"], weights["decoders"]
    pulls = torch.einsum("udf,dfc->uc", devices.vectors, encoders + decoders.transpose(1, 2))
    curvatures = decoders @ decoders.transpose(1, 2) + torch.eye(_CODE)
    kinds, kind = devices.present.unique(dim=0, return_inverse=True)
    precisions = torch.einsum("kd,dab->kab", kinds, curvatures) + _KL_WEIGHT * torch.eye(_CODE)
    mean = (precisions.inverse()[kind] @ pulls[..., None])[..., 0]
    return mean, (_KL_WEIGHT / precisions.diagonal(dim1=1, dim2=2)).sqrt()[kind]
