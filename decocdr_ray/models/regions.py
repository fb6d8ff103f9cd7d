"""The public questions that a report answers: which region holds most of your local activity?"""

import torch
from torch import Tensor, nn

from decocdr_ray.features.views import Views

QUESTIONS = 2  # each cuts the space in its own way, so two answers say more than one twice


class Regions(nn.Module):
    """Per question, centres in one view of the attribute space. The answer `count` means none."""

    centres: Tensor  # [QUESTIONS, count, dims], zero outside the chosen view

    def __init__(self, views: Views, count: int) -> None:
        super().__init__()
        self.views, self.count = views, count
        self.register_buffer("centres", torch.zeros(QUESTIONS, count, views.dims))

    @property
    def answers(self) -> int:
        return self.count + 1

    def locate(self, items: Tensor) -> Tensor:
        """[..., QUESTIONS]: each item's nearest centre, or `count` if it lacks the attribute."""
        centres = self.centres.flatten(0, 1)
        place = self.views.spans.get("place")
        if place and centres[0, -1] > 0:
            points, centres = items[..., place][..., :3].double(), centres[:, place][:, :3].double()
            nearness = 2 * points @ centres.T - centres.square().sum(-1)
            known = items[..., -1:] > 0
        else:
            nearness = items @ centres.T
            known = (nearness != 0).any(-1, keepdim=True)
        nearest = nearness.unflatten(-1, (QUESTIONS, self.count)).argmax(-1)
        return nearest.where(known, self.count)

    def answer(self, items: Tensor, weights: Tensor) -> Tensor:
        """[users, QUESTIONS]: the true answers for [users, events, dims] of weighted events."""
        located = self.locate(items).transpose(1, 2)
        mass = weights.new_zeros(len(items), QUESTIONS, self.answers)
        mass.scatter_add_(2, located, weights[:, None].expand_as(located))
        mass[..., self.count] = 1e-9
        return mass.argmax(-1)
