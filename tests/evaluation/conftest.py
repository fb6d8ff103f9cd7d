"""A small synthetic log whose names and titles are hostile, and one evaluation of it."""

from types import SimpleNamespace

import polars as pl
import pytest
import torch

from decocdr_ray.backend import InProcess
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.evaluation.experiments import reconstruction
from decocdr_ray.evaluation.experiments.names import EXPERIMENTS
from decocdr_ray.evaluation.method import Alone, Bench
from decocdr_ray.evaluation.protocol import Protocol
from decocdr_ray.evaluation.reading import read_task, read_truth
from decocdr_ray.evaluation.study import run_study
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

NAMES = {"shop": "<i>a'b</i>", "news": "../x", "places": "$x{$ <script>"}
MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    logs = write_synthetic_logs(folder, users=300, items=300, seed=2)
    renamed = pl.col("domain").replace(NAMES)
    events, items = (pl.read_csv(path, infer_schema=False) for path in (logs.events, logs.items))
    events.with_columns(renamed).write_csv(folder / "e.csv")
    items.with_columns(renamed, title=MARKUP + pl.col("title")).write_csv(folder / "i.csv")
    return SimpleNamespace(
        events=folder / "e.csv",
        items=folder / "i.csv",
        truth=logs.truth,
        target=NAMES["shop"],
        local=[NAMES["news"], NAMES["places"]],
        markup=MARKUP,
    )


@pytest.fixture(scope="session")
def tiny_settings(quick_settings):
    return quick_settings(
        retrieval={"epochs": 2},
        ranking={"cuts": 2, "episodes": 500, "steps": 40},
        device={"meta_steps": 15},
        feedback={"rounds": 1, "steps": 20, "slate_size": 60},
    )


@pytest.fixture(scope="session")
def bench_of(tmp_path_factory, small, tiny_settings):
    """The small log with its own truth, or a cut of other `events`. Also the logs' summary."""
    torch.set_num_threads(1)

    def make(events=None, data=None, truth=None, **protocol):
        folder = Location.of(tmp_path_factory.mktemp("bench"))
        if events is None:
            logs, truth = (
                Logs([str(small.events)], [str(small.items)], [], small.target),
                small.truth,
            )
        else:
            events.write_parquet((folder / "events.parquet").path)
            files = [(folder / "events.parquet").path]
            logs = Logs(files, [], [], "shop", DataSettings(**data or {}))
        given = None if truth is None else read_truth(truth, None, folder)
        protocol = Protocol(**{"trials": 1} | protocol)
        task, summary = read_task(InProcess(), logs, RunFolder(folder / "in"), protocol, given)
        return Bench(task, tiny_settings, folder), summary

    return make


@pytest.fixture(scope="session")
def study(bench_of):
    """The bench, with the product's run in it, and the results of all experiments."""
    bench, data = bench_of()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reconstruction, "_DEVICES", 3)
        return bench, run_study(bench, Alone(bench), data, list(EXPERIMENTS), False, lambda _: None)
