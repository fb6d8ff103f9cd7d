"""Makes the device's bundle from the shared torch model, and checks that the two agree."""

import threading
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from decocdr_ray.bundle import FORMAT, Bundle, Manifest
from decocdr_ray.errors import DecocdrError
from decocdr_ray.models import graphs
from decocdr_ray.models.graphs import SIZES
from decocdr_ray.models.metacdr.export import Function, export_graph
from decocdr_ray.models.regions import QUESTIONS
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.onnx_graph import Graph

TOLERANCE = 1e-4
_TRACING = threading.Lock()  # torch's exporter keeps its state in globals


def make_bundle(model: SharedModel) -> bytes:
    """The same model always gives the same bytes. It takes a few seconds the first time."""
    with _TRACING:
        return _bundle_of(model.to_bytes())


@lru_cache(maxsize=4)  # versions that differ only on the cloud share their device model
def _bundle_of(stored: bytes) -> bytes:
    # A copy of its own, since tracing must not meet a thread that uses the model.
    with torch.random.fork_rng([]):
        model = SharedModel.from_bytes(stored)
    manifest = Manifest(
        FORMAT, SIZES, model.metacdr.statistics, QUESTIONS, model.regions.answers, model.space
    )
    exported = {
        "adapt": _export(model, graphs.adapt, model.metacdr, "new_state", free=False),
        "score": _export(model, graphs.score, model.metacdr, "scores", free=True),
        "answer": _export(model, graphs.answer, model.regions, "answers", free=True),
    }
    return Bundle(manifest, exported).to_bytes()


def _export(
    model: SharedModel, function: Function, network: nn.Module, output: str, *, free: bool
) -> bytes:
    inputs = _examples(model, SIZES.local_events, SIZES.target_events, items=20, seed=0)
    sides = {name: name.partition("_")[0] for name in inputs if "_" in name}
    graph = export_graph(function, network, inputs, output, sides if free else None)

    # A trace can silently keep a length or a branch, so the graph must also pass on other inputs.
    lengths = (13, 5) if free else (SIZES.local_events, SIZES.target_events)
    inputs = _examples(model, *lengths, items=7, seed=1)
    found = Graph(graph)({name: values.numpy() for name, values in inputs.items()})
    with torch.no_grad():
        expected = function(network, inputs).numpy()
    if not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise DecocdrError(f"the exported device model gives other {output} than torch does")
    return graph


def _examples(
    model: SharedModel, local: int, target: int, items: int, seed: int
) -> dict[str, Tensor]:
    """Random inputs for one device, with some padding."""
    rng, dims = np.random.default_rng(seed), model.space.views.dims

    def uniform(*shape: int) -> Tensor:
        return torch.from_numpy(rng.random((1, *shape), np.float32))

    def content(count: int) -> Tensor:
        vectors = (uniform(count, dims) - 0.4) * 2 / dims**0.5
        if place := model.space.views.spans.get("place"):
            vectors[..., place] *= 20
            vectors[..., place.stop - 1] = 1
        return vectors

    inputs = {"state": uniform(SIZES.state) / 10}
    for side, count in (("local", local), ("target", target)):
        inputs[f"{side}_content"] = content(count)
        inputs[f"{side}_counts"] = (4 * uniform(count)).floor()
        inputs[f"{side}_ages"] = uniform(count)
    return inputs | {
        "local_domains": (SIZES.domains * uniform(local)).long(),
        "negatives": content(SIZES.negatives),
        "slate_content": content(items),
        "slate_statistics": uniform(items, model.metacdr.statistics),
        "slate_scores": uniform(items),
        "trust": uniform(),
    }
