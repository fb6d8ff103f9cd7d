"""The public questions that a report answers: which region holds most of your local activity?"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from decocdr_ray.features.views import Views

QUESTIONS = 2  # each cuts the space in its own way, so two answers say more than one twice


class Regions(nn.Module):
    """Per question, centres in one view of the attribute space. The answer `count` means none."""

    centres: Tensor  # [QUESTIONS, count, the view's dims]; zero where a region is unused

    def __init__(self, views: Views, view: str, count: int) -> None:
        super().__init__()
        self.view, self.span, self.count = view, views.spans[view], count
        dims = self.span.stop - self.span.start
        self.register_buffer("centres", torch.zeros(QUESTIONS, count, dims))

    @property
    def answers(self) -> int:
        return self.count + 1

    def locate(self, items: Tensor) -> Tensor:
        """[..., QUESTIONS]: each item's nearest centre, or `count` if it lacks the attribute."""
        # In double precision, so that rounding, which varies with the batch, never decides.
        points, centres = items[..., self.span], self.centres.flatten(0, 1).double()
        scale = 0.5 if self.view == "place" else 0.0
        handicap = (scale * centres.square().sum(-1)).masked_fill(~centres.any(-1), torch.inf)
        nearness = linear(points.double(), centres, -handicap)
        known = (points.abs().sum(-1, keepdim=True) > 0) & centres.any()
        nearest = nearness.unflatten(-1, (QUESTIONS, self.count)).max(-1).indices  # beats argmax
        return nearest.where(known, self.count)

    def answer(self, items: Tensor, weights: Tensor) -> Tensor:
        """[users, QUESTIONS]: the true answers for [users, events, dims] of weighted events."""
        located = self.locate(items).transpose(1, 2)
        mass = weights.new_zeros(len(items), QUESTIONS, self.answers)
        mass.scatter_add_(2, located, weights[:, None].expand_as(located))
        mass[..., self.count] = 1e-9
        return mass.argmax(-1)
