"""The exported model, run on one device's events.

The provider wrote the model and the slate, and could make them fail for some local events only.
An app that then skipped its report would give those events away, so nothing here that has read
local data raises: it logs, and goes on as a device without local events would.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import msgspec
import numpy as np
import polars as pl

from decocdr_ray.bundle import Bundle
from decocdr_ray.device.inputs import Arrays, Cohort, Logs, adaptation_inputs, scoring_inputs
from decocdr_ray.device.memory import NAME_LENGTH, Entry
from decocdr_ray.errors import DecocdrError
from decocdr_ray.onnx_graph import Graph
from decocdr_ray.protocol import Slate, SlateItem
from decocdr_ray.slates import feature_layout

_LOG = logging.getLogger("decocdr_ray.device")
_ENTRY = {
    "domain": pl.String,
    "item_id": pl.String,
    "moment": pl.Float64,
    "count": pl.Float32,
    "positive": pl.Boolean,
}


class DeviceModel:
    def __init__(self, content: bytes) -> None:
        bundle = Bundle.from_bytes(content)
        self.manifest, self.views = bundle.manifest, bundle.manifest.space.views
        self.layout = feature_layout(self.manifest.statistics, self.views.packed_bytes)
        try:
            self.graphs = {name: Graph(graph) for name, graph in bundle.graphs.items()}
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise DecocdrError(f"the device model can't be loaded: {error}") from error

    def checked(self, slate: Slate, k: int) -> Slate:
        """At most `k` items, each of them once."""
        items: dict[str, SlateItem] = {}
        for item in slate.items[:k]:
            if len(item.features) != self.layout.itemsize or len(item.item_id) > NAME_LENGTH:
                raise DecocdrError("the slate's items don't fit the device model")
            items.setdefault(item.item_id, item)
        trust = min(max(slate.trust, 0.0), 1.0)
        return msgspec.structs.replace(slate, items=list(items.values()), trust=trust)

    def features(self, items: Sequence[SlateItem]) -> np.ndarray:
        """[1, items] of `layout`."""
        return np.frombuffer(b"".join([item.features for item in items]), self.layout)[None]


open_model = lru_cache(maxsize=4)(DeviceModel)


class PersonalModel:
    def __init__(self, model: DeviceModel, entries: tuple[Entry, ...], target: str) -> None:
        self.model, self.entries, self._target = model, entries, target
        self._cohort: Cohort | None = None

    def adapt(self, slate: Slate) -> bytes:
        sizes = self.model.manifest.sizes
        with _contained("adapt"):
            features, length = self.model.features(slate.items), np.array([len(slate.items)])
            inputs = adaptation_inputs(self._seen(), features, length, self.model.views, sizes)
            inputs = _padded(inputs, {"local": sizes.local_events, "target": sizes.target_events})
            return self._run("adapt", inputs, sizes.state).astype("<f4").tobytes()
        return bytes(4 * sizes.state)

    def scores(self, slate: Slate, weights: bytes) -> np.ndarray | None:
        """None if the cloud's order has to stand."""
        with _contained("score the slate"):
            return self._run("score", self._scoring(slate, weights), len(slate.items))
        return None

    def answers(self) -> list[int]:
        """The true answer to each question. No slate has a say in it."""
        manifest = self.model.manifest
        with _contained("answer"):
            answers = self._run("answer", self._seen().seen, manifest.questions)
            return answers.clip(0, manifest.answers - 1).astype(int).tolist()
        return [manifest.answers - 1] * manifest.questions

    def effects(self, slate: Slate, weights: bytes, place: int) -> list[tuple[Entry, float]]:
        """Per local item, how far the slate's item at `place` would fall behind without it."""
        with _contained("explain"):
            inputs = self._scoring(slate, weights)
            counts = inputs["local_counts"]

            def lead(counts: np.ndarray) -> float:
                scores = self._run("score", inputs | {"local_counts": counts}, len(slate.items))
                return float(scores[place] - scores.mean())

            whole, places = lead(counts), np.arange(counts.shape[1])
            return [
                (self.entries[row], whole - lead(counts * (places != left_out)))
                for left_out, row in enumerate(self._seen().local_rows[0])
                if counts[0, left_out]
            ]
        return []

    def _scoring(self, slate: Slate, weights: bytes) -> Arrays:
        state = np.frombuffer(weights, "<f4")[None]
        features = self.model.features(slate.items)
        return scoring_inputs(self._seen(), state, features, slate.trust, self.model.views)

    def _run(self, graph: str, inputs: Arrays, length: int) -> np.ndarray:
        values = self.model.graphs[graph](inputs).reshape(length)
        if not np.isfinite(values).all():
            raise ValueError("some results are not numbers")
        return values

    def _seen(self) -> Cohort:
        if self._cohort is None:
            manifest, entries = self.model.manifest, self.entries
            names = {name for entry in entries for name in entry.attributes}
            names &= manifest.space.kinds.keys()
            columns = {name: [entry.attributes.get(name) for entry in entries] for name in names}
            rows = [(e.domain, e.item_id, e.time, max(e.uses, 1), e.uses > 0) for e in entries]
            table = pl.DataFrame(rows, _ENTRY, orient="row")
            columns["item_id"] = table["item_id"].to_list()  # gives the table its height
            packed = manifest.space.encode(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))
            for row, entry in enumerate(entries):
                if entry.packed:
                    packed[row] = np.frombuffer(entry.packed, np.uint8)
            table = table.with_row_index("row").with_columns(device=0, position=0)
            logs = Logs(table, packed, 1, self._target, self.model.views, manifest.sizes)
            self._cohort = logs.cohort(np.array([0]))
            if logs.unusable:
                _LOG.info("events without any attribute that the model knows: %s", logs.unusable)
        return self._cohort


@contextmanager
def _contained(action: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (Exception, pl.exceptions.PanicException) as error:
        _LOG.warning("the device model could not %s: %s", action, error)


def _padded(inputs: Arrays, lengths: dict[str, int]) -> Arrays:
    """The adaptation graph has fixed lengths."""
    padded = dict(inputs)
    for name, values in inputs.items():
        if length := lengths.get(name.partition("_")[0]):
            padded[name] = np.zeros((1, length, *values.shape[2:]), values.dtype)
            padded[name][:, : values.shape[1]] = values
    return padded
