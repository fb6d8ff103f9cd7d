"""Fig. 4: how well the GFE and a plain VAE rebuild a device's positive samples."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from decocdr_ray.config import DeviceSettings
from decocdr_ray.evaluation import statistics
from decocdr_ray.evaluation.experiments.experiment import VERDICTS, Probing
from decocdr_ray.evaluation.method import Bench, Workers
from decocdr_ray.evaluation.probe import Probe
from decocdr_ray.evaluation.results import Chart, Finding
from decocdr_ray.evaluation.splits import luck
from decocdr_ray.evaluation.statistics import in_words
from decocdr_ray.models.metacdr.gfe import GeneralizedFeatureEncoder
from decocdr_ray.models.metacdr.inputs import NEGATIVES, STATE_DIMS, Personal

_DEVICES = 24
_FEWEST_ITEMS = 8
_STEPS = (0, 5, 10, 20, 40, 80, 160)
_RATE = 0.02
_SIDES = ("trained on", "kept aside")
_ERRORS = VERDICTS | {"gain": "higher beyond noise", "loss": "lower beyond noise"}


class Reconstruction(Probing):
    """As in the paper, each device trains from scratch. A quarter of its items is kept aside."""

    title = name = "Fig. 4: the GFE against a plain VAE"

    def run(self, bench: Bench, workers: Workers) -> Finding:
        task, settings = bench.task, bench.settings.device
        probe = Probe(bench.run, task.target, None)
        shared, plain = probe.shared, settings.model_copy(update={"masking": 0, "pair_weight": 0})
        local = task.events.filter(pl.col("domain") != task.target, "positive")
        sizes = local.group_by("user_id").agg(pl.col("item_id").n_unique()).sort("user_id")
        users = sizes.filter(pl.col("item_id") >= _FEWEST_ITEMS)["user_id"]
        users = users.gather(luck(task.protocol.seed, users).arg_sort()[:_DEVICES])
        curves = []
        for _, cohort, slates in probe.devices(users, task.events):
            own = shared.metacdr.sketch(torch.from_numpy(cohort.seen["local_content"]))
            offered = shared.metacdr.sketch(shared.space.views.unpack(slates.features["content"]))
            for row, present in enumerate(torch.from_numpy(cohort.seen["local_counts"] > 0)):
                items, negatives = own[row, present], offered[row, : slates.sizes[row]][:NEGATIVES]
                if len(items) >= _FEWEST_ITEMS and len(negatives):
                    seed = task.protocol.seed + row
                    gfe = _curve(items, negatives, settings, seed)
                    curves.append([gfe, _curve(items, None, plain, seed)])
        if not curves:
            text = f"No device has {_FEWEST_ITEMS} local items with the target's attributes."
            return Finding(self.title, text)
        errors = np.array(curves).transpose(3, 1, 2, 0)  # [side, model, step, device]
        charts = [
            Chart(
                "lines",
                f"Loss on the items {side}",
                "relative squared error",
                "training steps",
                list(map(str, _STEPS)),
                {"GFE": list(map(statistics.mean, gfe)), "VAE": list(map(statistics.mean, vae))},
            )
            for side, (gfe, vae) in zip(_SIDES, errors, strict=True)
        ]
        text = f"The GFE's error over the VAE's, on {len(curves)} devices after {_STEPS[-1]} steps:"
        points = [
            f"On the items {side}: {in_words(found)}, {_ERRORS[found.verdict]}."
            for side, (gfe, vae) in zip(_SIDES, errors, strict=True)
            for found in [statistics.gain(gfe[-1], vae[-1])]
        ]
        return Finding(self.title, text, points, charts)


def _curve(
    items: Tensor, negatives: Tensor | None, settings: DeviceSettings, seed: int
) -> list[list[float]]:
    """The error at each of `_STEPS`, on the items trained on and on those kept aside."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = GeneralizedFeatureEncoder(items.shape[-1], settings)
        shuffled = items[None, torch.randperm(len(items))]
    aside, trained = shuffled.tensor_split([len(items) // 4], dim=1)
    # With the positives on both sides and no pair term, Eq. 6 is twice Eq. 5.
    others = trained if negatives is None else negatives[None]
    own, curve = Personal.of(torch.zeros(1, STATE_DIMS)), []
    optimiser = torch.optim.Adam(model.parameters(), _RATE, fused=True)

    @torch.no_grad()
    def error(samples: Tensor) -> float:
        rebuilt = model.decoder(model(samples, own)[0])
        return float((rebuilt - samples).square().sum() / samples.square().sum())

    for step in range(_STEPS[-1] + 1):
        if step in _STEPS:
            curve.append([error(trained), error(aside)])
        optimiser.zero_grad()
        model.loss(trained, torch.ones(trained.shape[:2]), others, own, step).sum().backward()
        optimiser.step()
    return curve
