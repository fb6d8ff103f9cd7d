"""The Meta-Embedding Learner (Eq. 7-8): embeddings for items that the device has never used."""

import torch
from torch import Tensor, nn

from decocdr_ray.models.metacdr.inputs import CODE_DIMS, Events, Personal, weighted_mean


class MetaEmbeddingLearner(nn.Module):
    def __init__(self, statistics: int, local_weight: float) -> None:
        super().__init__()
        self.local_weight = local_weight
        self.from_statistics = nn.Linear(statistics, CODE_DIMS, bias=False)
        self.from_interactions = nn.Linear(CODE_DIMS + 2, CODE_DIMS)
        nn.init.zeros_(self.from_statistics.weight)

    def initial(self, codes: Tensor, statistics: Tensor) -> Tensor:
        """From attributes and the statistics sent with the slate, which a local item lacks."""
        return codes + self.from_statistics(statistics)

    def warm(self, codes: Tensor, events: Events) -> Tensor:
        interactions = torch.stack([(1 + events.counts).log(), events.ages], dim=-1)
        return codes + 0.3 * self.from_interactions(torch.cat([codes, interactions], -1)).tanh()

    def warm_up(self, initial: Tensor, own: Personal) -> Tensor:
        """Eq. 7."""
        return initial + initial @ own.warm_up_matrix + own.warm_up_shift

    def loss(
        self,
        local_codes: Tensor,
        local: Events,
        target_codes: Tensor,
        target: Events,
        own: Personal,
    ) -> Tensor:
        """What Eq. 8 descends, per device."""

        def error(codes: Tensor, events: Events) -> Tensor:
            gap = self.warm(codes, events) - self.warm_up(codes, own)
            return weighted_mean(gap.square().mean(-1), events.present)

        alpha = self.local_weight
        return alpha * error(local_codes, local) + (1 - alpha) * error(target_codes, target)
