"""Table 1: MRM against nearest neighbours, with few and with many support samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import torch
from scipy.stats import rankdata

from decocdr_ray import presets
from decocdr_ray.device import reranking
from decocdr_ray.evaluation import statistics
from decocdr_ray.evaluation.experiments.experiment import Probing, judged
from decocdr_ray.evaluation.method import Bench, Workers
from decocdr_ray.evaluation.probe import Probe
from decocdr_ray.evaluation.results import Chart, Finding
from decocdr_ray.evaluation.splits import luck
from decocdr_ray.models import graphs
from decocdr_ray.models.closeness import kernels
from decocdr_ray.models.metacdr.model import MetaCDR
from decocdr_ray.models.shared import SharedModel

_SIZES = (10, 20, 50, 100)
_NEIGHBOURS = (1, 3, 10)
_USERS = 2000


class SupportSizes(Probing):
    """Each device keeps a random few of its local items, and orders one slate by them alone.

    Accuracy is the share of pairs of a held-out and another item that are in the right order.
    """

    title = name = "Table 1: MRM against KNN"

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
        shared, recipe = probe.shared, presets.paper().device
        with torch.random.fork_rng([]):
            torch.manual_seed(task.protocol.seed)
            untrained = MetaCDR(shared.space.views, shared.metacdr.statistics, recipe)
        models = shared, replace(shared, metacdr=untrained.requires_grad_(False), settings=recipe)
        users = pl.Series(
            [
                user
                for ids, _, slates in probe.devices(users, local)
                for user, items in zip(ids, slates.item_ids, strict=True)
                if any((user, item) in wanted for item in items)
            ],
            dtype=pl.String,
        )
        found = [
            _accuracies(probe, models, users, local.filter(pl.col("turn") <= size), wanted)
            for size in _SIZES
        ]
        if not len(found[0]):
            return Finding(self.title, "No user has local items and a held-out item in the slate.")
        # KNN gets the number of neighbours that is best on these very users.
        columns = {
            "MRM": [each[:, 0] for each in found],
            "KNN": [each[:, 2 + each[:, 2:].mean(0).argmax()] for each in found],
            "paper's MRM": [each[:, 1] for each in found],
        }
        text = (
            f"Over KNN, on the {len(found[0]):,} users whose slate has a held-out item. MRM is "
            "meta-learned; the paper's starts from scratch on each device."
        )
        points = [
            f"{name}, up to {_SIZES[n]} local items: "
            f"{judged(statistics.gain(columns[name][n], columns['KNN'][n]))}."
            for name in ("MRM", "paper's MRM")
            for n in (0, -1)
        ]
        series = {name: list(map(statistics.mean, each)) for name, each in columns.items()}
        measure, labels = "pairs in the right order", list(map(str, _SIZES))
        chart = Chart("lines", "Accuracy by support", measure, "support samples", labels, series)
        return Finding(self.title, text, points, [chart])


def _accuracies(
    probe: Probe,
    models: Sequence[SharedModel],
    users: pl.Series,
    events: pl.DataFrame,
    wanted: set[tuple[str, str]],
) -> np.ndarray:
    """A row per user, by id: each model's accuracy, and then each KNN's."""
    shared, found = probe.shared, {}
    for ids, cohort, slates in probe.devices(users, events):
        # All see attributes only: no score and no statistics from the cloud.
        features = slates.features.copy()
        features["raw_score"], features["statistics"] = 0, 0
        bare = replace(slates, features=features, trust=1.0)
        scores = [
            reranking.score(model, reranking.adapt(model, cohort, bare), cohort, bare).scores
            for model in models
        ]
        local, views = graphs.tensors(cohort.seen), shared.space.views
        offered = views.unpack(features["content"])
        closeness = kernels(views, offered, local["local_content"]).mean(-2)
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
