"""The provider's guess. It knows the trait of four users in five, and guesses the fifth's."""

import warnings

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import maxabs_scale

from decocdr_ray.cloud.users import Evidence, Profiles
from decocdr_ray.evaluation.audit.traits import CLASSES, Trait
from decocdr_ray.evaluation.task import Task
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.shared import SharedModel

_STRENGTHS = (0.3, 1.5, 8.0)  # of the data against the penalty


class Attacker:
    """Its features come from the provider's side alone: items, target events and profiles."""

    def __init__(
        self, task: Task, trait: Trait, model: SharedModel, profile_space: FeatureSpace
    ) -> None:
        self._task, self._model, self._trait = task, model, trait
        self.users, self.labels = trait.users["user_id"], trait.users["label"].to_numpy()
        profiles = Profiles(task.profiles, profile_space).of(self.users).numpy()
        self._known = np.hstack([self.of_items(task.seen), maxabs_scale(profiles)])
        self.cold = ~self.users.is_in(task.seen["user_id"].implode()).to_numpy()

        # Which classes the target items of each region have: what a report says before any label.
        labelled = trait.items.sort("item_id").gather_every(trait.items.height // 20_000 + 1)
        regions, classes, _ = self._describe(labelled["item_id"])
        self._classes_by_region = regions.T @ classes / regions.sum(0).clip(1)[:, None]

    def of_items(self, pairs: pl.DataFrame) -> np.ndarray:
        """[users, features]: the regions, classes and attributes of each user's items."""
        pairs = pairs.join(self.users.to_frame().with_row_index("user"), on="user_id")
        item_ids = pairs["item_id"].unique().sort()
        places = pairs["user"].to_numpy(), item_ids.search_sorted(pairs["item_id"]).to_numpy()
        shape = len(self.users), len(item_ids)
        taken = sparse.csr_array((np.ones(pairs.height), places), shape)
        counts = taken.sum(axis=1)[:, None]
        regions, classes, content = (taken @ x / counts.clip(1) for x in self._describe(item_ids))
        return np.hstack([regions**0.5, 2 * classes, content, counts == 0])

    def of_reports(self, reports: pl.DataFrame) -> np.ndarray:
        """[users, features]: how likely each true answer is, given all of a user's reports."""
        evidence = Evidence(reports, self._model.regions.answers).of(self.users).numpy()
        chances = softmax(evidence, axis=-1).reshape(len(evidence), -1)
        return np.hstack([chances, chances @ self._classes_by_region])

    def hits(self, *received: np.ndarray) -> np.ndarray:
        """Per user, 1 if the guess from target data and these further features is right."""
        features, folds = (
            np.hstack([self._known, *received]),
            KFold(5, shuffle=True, random_state=0),
        )
        classes, labels = np.unique(self.labels, return_inverse=True)
        if np.bincount(labels).max() > len(labels) - 5:  # some fold would learn from one class
            return (labels == np.bincount(labels).argmax()).astype(float)
        with warnings.catch_warnings(action="ignore"):
            chances = [
                cross_val_predict(model, features, labels, cv=folds, method="predict_proba")
                for model in (LogisticRegression(C=c, max_iter=60) for c in _STRENGTHS)
            ]
        own = np.arange(len(labels)), labels
        best = max(chances, key=lambda chance: np.log(chance[own] + 1e-3).sum())
        return (classes[best.argmax(axis=1)] == self.labels).astype(float)

    def _describe(self, item_ids: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        space, regions, ids = self._model.space, self._model.regions, item_ids.to_frame("item_id")
        items = ids.join(self._task.pool, on="item_id", how="left", maintain_order="left")
        labels = ids.join(self._trait.items, on="item_id", how="left", maintain_order="left")
        content = space.views.unpack(space.encode(items))
        located = np.eye(regions.answers, dtype=np.float32)[regions.locate(content).numpy()]
        return (
            located.reshape(len(ids), located.shape[1] * regions.answers),
            np.eye(CLASSES + 1, CLASSES)[labels["label"].fill_null(CLASSES).to_numpy()],
            np.delete(content.numpy(), space.views.spans.get("place", []), axis=1),
        )
