"""Between two versions' device models, whose attribute spaces and regions may differ."""

import numpy as np
import polars as pl
import torch

from decocdr_ray.models.shared import SharedModel
from decocdr_ray.privacy.mechanism import log_likelihood

_SAMPLED_ITEMS = 4096


def typical_rows(by_appeal: np.ndarray) -> np.ndarray:
    """Items that stand for what people use: the appealing ones more densely."""
    return by_appeal[(np.linspace(0, 1, _SAMPLED_ITEMS) ** 2 * (len(by_appeal) - 1)).astype(int)]


class Translator:
    def __init__(self, held: SharedModel, live: SharedModel, typical: pl.DataFrame) -> None:
        """A device holds `held`. `typical` are attributes of items, located by both models."""
        self._held = held
        self.repacks = held.space != live.space
        self._chances: np.ndarray | None = None
        theirs, ours = _located(held, typical), _located(live, typical)
        if held.regions.answers != live.regions.answers or (theirs != ours).any():
            shape = theirs.shape[1], held.regions.answers, live.regions.answers
            counts = np.full(shape, 1 / held.regions.answers)
            np.add.at(counts, (np.arange(shape[0]), theirs, ours), 1)
            counts[:, -1, -1] += len(typical)  # a device without local data says so to both
            self._chances = counts / counts.sum(axis=1, keepdims=True)

    def likelihoods(
        self, questions: np.ndarray, answers: np.ndarray, epsilons: np.ndarray
    ) -> np.ndarray:
        """[reports, the live model's answers]: how well each explains a report to the held one.

        A report cannot be asked for again, so it is spread over the regions that its own overlaps.
        """
        theirs = log_likelihood(answers, epsilons, self._held.regions.answers)
        if self._chances is None:
            return theirs
        mixed = np.einsum("rh,rhl->rl", np.exp(theirs), self._chances[questions])
        return np.log(mixed).astype(np.float32)

    def repacked(self, features: np.ndarray, attributes: pl.DataFrame) -> np.ndarray:
        """[items] of features as the held model reads them. Statistics are standardized, so
        those that the live model lacks stand at their mean."""
        theirs = np.zeros(len(features), self._held.feature_layout)
        for name in set(theirs.dtype.names or ()) - {"content", "statistics"}:
            theirs[name] = features[name]
        common = min(theirs["statistics"].shape[1], features["statistics"].shape[1])
        theirs["statistics"][:, :common] = features["statistics"][:, :common]
        theirs["content"] = self._held.space.encode(attributes)
        return theirs


@torch.inference_mode()
def _located(model: SharedModel, items: pl.DataFrame) -> np.ndarray:
    """[items, questions]: what a device that had used just this item would answer."""
    content = model.space.views.unpack(model.space.encode(items))
    return model.regions.answer(content[:, None], torch.ones(len(content), 1)).numpy()
