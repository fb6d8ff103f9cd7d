"""Table 1: MRM against nearest neighbours, with few and with many support samples."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch
from scipy.stats import rankdata

from decocdr_ray.device import reranking
from decocdr_ray.evaluation import statistics
from decocdr_ray.evaluation.experiments.experiment import Experiment, Outcomes, judged
from decocdr_ray.evaluation.method import Bench, Job, Workers
from decocdr_ray.evaluation.probe import Probe
from decocdr_ray.evaluation.results import Chart, Finding
from decocdr_ray.evaluation.splits import luck
from decocdr_ray.models import graphs
from decocdr_ray.models.closeness import kernels

_SIZES = (5, 10, 20, 50, 100)
_NEIGHBOURS = (1, 3, 10)
_USERS = 2000


class SupportSizes(Experiment, Job[Finding]):
    """Each device keeps a random few of its local items, and orders one slate by them alone.

    Accuracy is the share of pairs of a held-out and another item that are in the right order.
    """

    title = name = "Table 1: MRM against KNN"
    follows = True

    def jobs(self) -> list[Job[Any]]:
        return [self]

    def finding(self, outcomes: Outcomes) -> Finding:
        return outcomes.findings[self.name]

    def run(self, bench: Bench, workers: Workers) -> Finding:
        task = bench.task
        probe = Probe(bench.run, task.target, task.candidates)
        local = task.events.filter(pl.col("domain") != task.target, "positive")
        local = local.with_columns(
            turn=luck(task.protocol.seed, local["user_id"], local["item_id"])
        )
        local = local.with_columns(pl.col("turn").rank("dense").over("user_id"))
        users = task.users.filter(task.users.is_in(local["user_id"].implode()))[:_USERS]
        wanted = set(task.truth.select("user_id", "item_id").iter_rows())
        found = []
        for size in _SIZES:
            kept = local.filter(pl.col("turn") <= size).drop("turn")
            events = pl.concat([task.events.filter(domain=task.target), kept])
            found.append(_accuracies(probe, users, events, wanted))
        if not len(found[0]):
            return Finding(self.title, "No user has local items and a held-out item in the slate.")
        # KNN gets the number of neighbours that is best on these very users.
        pairs = [(each[:, 0], each[:, 1 + each[:, 1:].mean(0).argmax()]) for each in found]
        series = {
            name: [statistics.mean(pair[side]) for pair in pairs]
            for side, name in enumerate(("MRM", "KNN"))
        }
        labels = list(map(str, _SIZES))
        gains = (
            f"with {size}, {judged(statistics.gain(*pair))}"
            for size, pair in zip(_SIZES, pairs, strict=True)
        )
        text = (
            f"MRM over KNN, on the {len(found[0]):,} users whose slate has a held-out item, by "
            f"the most local items that a device keeps: {'; '.join(gains)}."
        )
        measure = "pairs in the right order"
        chart = Chart("lines", "Accuracy by support", measure, "support samples", labels, series)
        return Finding(self.title, text, [chart])


def _accuracies(
    probe: Probe, users: pl.Series, events: pl.DataFrame, wanted: set[tuple[str, str]]
) -> np.ndarray:
    """[users, 1 + len(_NEIGHBOURS)], by user id: MRM's accuracy, and then each KNN's."""
    shared, found = probe.shared, {}
    for ids, cohort, slates in probe.devices(users, events):
        # Both see attributes only: no score and no statistics from the cloud.
        features = slates.features.copy()
        features["raw_score"], features["statistics"] = 0, 0
        bare = replace(slates, features=features, trust=1.0)
        scores = [
            reranking.score(shared, reranking.adapt(shared, cohort, bare), cohort, bare).scores
        ]
        local, views = graphs.tensors(cohort.seen), shared.space.views
        closeness = kernels(views, views.unpack(features["content"]), local["local_content"]).mean(
            -2
        )
        nearest = torch.sort(
            closeness * (local["local_counts"] > 0)[..., None], dim=1, descending=True
        ).values
        scores += [nearest[:, :count].sum(1).numpy() for count in _NEIGHBOURS]
        for row, (user, size) in enumerate(zip(ids, slates.sizes, strict=True)):
            hit = np.array([(user, item) in wanted for item in slates.item_ids[row, :size]], bool)
            if 0 < (hits := hit.sum()) < size:
                ranks = rankdata([each[row, :size] for each in scores], axis=1)
                found[user] = (ranks[:, hit].mean(1) - (hits + 1) / 2) / (size - hits)
    return np.array([found[user] for user in sorted(found)])
