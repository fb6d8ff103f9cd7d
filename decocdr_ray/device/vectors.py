"""One worked case for a device model, computed in torch, against which to test another client."""

import numpy as np
import polars as pl
import torch

from decocdr_ray.device.cohort import DeviceLogs
from decocdr_ray.device.inputs import adaptation_inputs, scoring_inputs
from decocdr_ray.models import graphs
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.protocol import SlateItem

_TARGET, _TRUST, _SLATE = "target", 0.9, 8
# domain, item, time, positive
_EVENTS = [
    ("books", 0, 1000.0, True),
    ("books", 1, 2000.0, True),
    ("books", 0, 3000.0, True),
    ("apps", 2, 1500.0, True),
    ("books", 3, 4000.0, True),
    (_TARGET, 4, 500.0, True),
    (_TARGET, 5, 2500.0, True),
    (_TARGET, 6, 3500.0, False),
]


@torch.no_grad()
def worked_case(model: SharedModel, catalogue: pl.DataFrame) -> dict[str, object]:
    """The events and scores are made up. The attributes are those of a few target items."""
    space, views = model.space, model.space.views
    rows = np.linspace(0, catalogue.height - 1, len(_EVENTS) + _SLATE).astype(int)
    items = catalogue[rows].with_columns(item_id=pl.format("item-{}", pl.int_range(len(rows))))
    items = items.select(
        "item_id", *(name for name in space.kinds if space.kinds[name] != "ignore")
    )
    packed = space.encode(items)
    attributes = [{name: row[name] for name in items.columns[1:]} for row in items.to_dicts()]

    events = pl.DataFrame(_EVENTS, ["domain", "item", "time", "positive"], orient="row")
    events = events.with_columns(
        items["item_id"].gather(events["item"]),
        user_id=pl.lit("u"),
        position=pl.lit(None, pl.Int32),
    )
    described = events.select("domain", "item_id").unique().join(items, on="item_id")
    cohort = DeviceLogs(pl.Series(["u"]), events, described, _TARGET, space).cohort(np.array([0]))

    features = np.zeros((1, _SLATE), model.feature_layout)
    features["raw_score"] = np.linspace(1, 0, _SLATE)
    features["statistics"] = np.random.default_rng(0).normal(size=features["statistics"].shape)
    features["content"] = packed[-_SLATE:]
    inputs = adaptation_inputs(cohort, features, np.array([_SLATE]), views, graphs.SIZES)
    state = graphs.adapt(model.metacdr, graphs.tensors(inputs)).numpy()
    inputs |= scoring_inputs(cohort, state, features, _TRUST, views)
    tensors = graphs.tensors(inputs)
    return {
        "format": 1,
        "target": _TARGET,
        "events": [
            {
                "domain": domain,
                "item_id": items["item_id"][item],
                "attributes": attributes[item],
                "time": time,
                "positive": positive,
                "packed": packed[item].tobytes(),
            }
            for domain, item, time, positive in _EVENTS
        ],
        "trust": _TRUST,
        "slate": [
            SlateItem(item_id, float(own["raw_score"]), own.tobytes())
            for item_id, own in zip(items["item_id"][-_SLATE:], features[0], strict=True)
        ],
        "inputs": {name: values.tolist() for name, values in inputs.items() if name != "state"},
        "new_state": state.tolist(),
        "scores": graphs.score(model.metacdr, tensors).tolist(),
        "answers": graphs.answer(model.regions, tensors).tolist(),
    }
