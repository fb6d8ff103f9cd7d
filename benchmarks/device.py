"""Sizes and times of the device client, on one core, with a full device.

python benchmarks/device.py RUN...

Slates come from the run's own recall code, and reach the client without a network.
"""

import argparse
import gzip
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from decocdr_ray.api.run import Run
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.device.client import Device, Endpoint, Event
from decocdr_ray.device.store import HeldModel
from decocdr_ray.layout import RunFolder
from decocdr_ray.models.bundle import make_bundle
from decocdr_ray.protocol import RecallRequest, Slate
from decocdr_ray.storage import Location


class Nearby(Endpoint):
    def __init__(self, slate: Slate, bundle: bytes) -> None:
        super().__init__("http://localhost", "u", "")
        self._slate, self._bundle = slate, bundle

    def recall(self, request: RecallRequest) -> Slate:
        return self._slate

    def device_model(self, version: str, held: HeldModel | None) -> HeldModel:
        return HeldModel(version, "", self._bundle)


def milliseconds(call: Callable[[], object], times: int) -> str:
    """The median CPU time, of all the process's threads."""
    spent = []
    for _ in range(times):
        started = time.process_time()
        call()
        spent.append(time.process_time() - started)
    return f"{1000 * np.median(spent):.2f} ms"


def measure(path: str, file: Path) -> dict[str, str]:
    run, target = RunFolder(Location.of(path)), Run(path).summary.target
    provider = Provider.open(run.cloud)
    model = provider.recaller.model
    slate, bundle = provider.slates([RecallRequest("u", 100)])[0], make_bundle(model.shared)
    items, own = run.devices.items.read_table(), pl.col("domain") == target
    rows = pl.concat([items.filter(~own).sample(200, seed=0), items.filter(own).head(32)])
    events = [Event(r.pop("domain"), r.pop("item_id"), r, n) for n, r in enumerate(rows.to_dicts())]
    wire, numbers = msgspec.json.encode(slate), count()

    with Device(file, Nearby(slate, bundle), target=target) as device:

        def record() -> None:
            device.record_all([events[0]._replace(time=next(numbers))])

        device.record_all(events)
        first = milliseconds(device.recommend, 1)
        best = device.rerank()[0].item_id
        return {
            "pool": f"{len(model.item_ids):,}",
            "attributes": ", ".join(model.shared.space.views.spans),
            "bundle, word weights included": f"{len(bundle) / 1000:.0f} KB",
            "slate of 100, gzipped": f"{len(gzip.compress(wire, 1)) / 1000:.1f} KB",
            "slate of 100, plain": f"{len(wire) / 1000:.1f} KB",
            "`rerank`": milliseconds(device.rerank, 1000),
            "`record`": milliseconds(record, 30),
            "`record`, then `adapt`": milliseconds(lambda: (record(), device.adapt()), 30),
            "`record`, then `rerank`": milliseconds(lambda: (record(), device.rerank()), 30),
            "`explain`": milliseconds(lambda: device.explain(best), 3),
            "first `recommend`: load, adapt, re-rank": first,
            "state file": f"{file.stat().st_size / 1000:.0f} KB",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    with tempfile.TemporaryDirectory() as folder:
        runs = parser.parse_args().runs
        columns = [measure(run, Path(folder) / f"{n}.db") for n, run in enumerate(runs)]
    print("| what |", " | ".join(Path(run).name for run in runs), "|")
    print("|---" * (1 + len(runs)) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")
