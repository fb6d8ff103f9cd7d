"""The same list for everyone."""

from typing import ClassVar

import numpy as np

from decocdr_ray.evaluation.baselines.coded import Coded, Scorer
from decocdr_ray.evaluation.baselines.tuning import Baseline, Context, Options


class Popularity(Baseline):
    name = "popularity"
    grid: ClassVar = {"count": ("users", "events")}

    def train(self, data: Coded, options: Options, context: Context) -> Scorer:
        taken = data.target.sign() if options["count"] == "users" else data.target
        return _for_everyone(taken.sum(axis=0).A1)


class RecentPopularity(Baseline):
    """Each user's first event with an item, fading with a half-life: a share of the log's span."""

    name = "recent popularity"
    grid: ClassVar = {"half_life": (0.03, 0.001, 0.003, 0.01, 0.1, 0.3)}

    def train(self, data: Coded, options: Options, context: Context) -> Scorer:
        taken = data.task.events.filter("positive").group_by("user_id", "item_id").min()
        times = taken["time"].fill_null(strategy="min").fill_null(0).to_numpy()
        start, end = np.quantile(times, [0.01, 0.999])
        ages = (end - times).clip(0) / (end - start or 1)
        weights = 0.5 ** (ages / options["half_life"]).clip(max=60)
        return _for_everyone(data.matrix(taken, values=weights).sum(axis=0).A1)


def _for_everyone(scores: np.ndarray) -> Scorer:
    return lambda users: np.broadcast_to(scores, (len(users), len(scores)))
