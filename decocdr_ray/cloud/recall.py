"""From users to slates. The endpoint, the fleet and batch recommendation all call this."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.cloud.audience import Audience
from decocdr_ray.cloud.covering import choose_slates
from decocdr_ray.cloud.model import Model
from decocdr_ray.cloud.retrieval import Scope, Shelf
from decocdr_ray.cloud.users import Known, Users
from decocdr_ray.slates import Slates


class Recaller:
    def __init__(self, model: Model, version: str, item_ids: np.ndarray | None = None) -> None:
        """`item_ids` stands in for the model's, once items have been added to its pool."""
        self.model, self.version = model, version
        self.item_ids = model.item_ids.to_numpy() if item_ids is None else item_ids
        self._layout = model.shared.feature_layout

    def recall(self, users: Users, user_ids: Sequence[str], k: int | np.ndarray) -> Slates:
        """Each user's best min(k, unseen) items."""
        known = users.known(user_ids)
        scopes = [Scope(Shelf(), history.items) for history in known.histories]
        return self.recall_within(scopes, known, k)

    @torch.inference_mode()
    def recall_within(self, scopes: Sequence[Scope], known: Known, k: int | np.ndarray) -> Slates:
        """Retrieval, subnetwork A, then subnetwork B."""
        model, pool = self.model, self.model.pool
        audience = Audience(
            pool,
            model.first_step.users,
            known.histories,
            known.profiles,
            now=1.0 if model.description.clock.kind == "time" else None,
        )
        posteriors = self._posteriors(known.evidence)
        sizes = np.broadcast_to(k, len(scopes))
        rows, real = model.retriever.retrieve(
            audience, model.description.candidates, sizes, posteriors.numpy(), scopes
        )
        content = pool.content(rows)
        raw = model.first_step.ranker(audience.features(rows, content))
        scores = raw.masked_fill(torch.from_numpy(~real), -torch.inf)
        shifts = torch.zeros_like(scores)
        if posteriors.any():
            shifts = self._shifts(content, scores, posteriors, audience.known)
            scores = scores + shifts

        order = choose_slates(scores.numpy(), shifts.numpy(), sizes, model.description.covering)
        best = np.arange(len(rows))[:, None], order
        rows = rows[best]
        features = np.empty(rows.shape, self._layout)
        features["raw_score"] = raw.numpy()[best]
        features["statistics"] = model.first_step.ranker.standardize(
            torch.from_numpy(pool.statistics[rows])
        ).numpy()
        features["content"] = pool.packed[rows]
        return Slates(
            model_version=self.version,
            trust=round(float(model.second_step.trust), 4),
            cold=audience.known == 0,
            sizes=np.minimum(sizes, real.sum(axis=1)),
            item_ids=self.item_ids[rows],
            scores=scores.numpy()[best],
            features=features,
        )

    def _posteriors(self, evidence: Tensor) -> Tensor:
        """Zero for a user whose reports are absent or, by `trust`, of no use."""
        second_step = self.model.second_step
        if not (evidence.any() and second_step.trust > 0):
            return torch.zeros_like(evidence)
        return second_step.posterior(evidence) * evidence.flatten(1).any(1)[:, None, None]

    def _shifts(
        self, content: Tensor, raw: Tensor, posteriors: Tensor, known: np.ndarray
    ) -> Tensor:
        second_step = self.model.second_step
        ranks = raw.argsort(dim=1, descending=True, stable=True).argsort(dim=1) + 1.0
        lifts = second_step.lifts(content, posteriors)
        shifts = second_step(lifts, posteriors, ranks, torch.from_numpy(known))
        return second_step.trust * shifts * posteriors.flatten(1).any(1)[:, None]
