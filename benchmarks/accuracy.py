"""Accuracy of the three stages on task folders, and what each part of the method adds.

    python benchmarks/accuracy.py TASK... [--seeds 3] [--ablations] [--validation]

It runs the product's loop without Ray, one fit per core, and prints Markdown. Choose settings
with --validation, which never reads a task's truth.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from tasks import Task

from decocdr_ray import Run, Settings, presets
from decocdr_ray.api.run import STAGES
from decocdr_ray.backend import InProcess
from decocdr_ray.data.logs import Logs
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.layout import RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location

ABLATIONS = {
    "without the GFE's space (so also TransGate)": {"device": {"without": ("gfe",)}},
    "without masking": {"device": {"masking": 0}},
    "without the pair loss": {"device": {"pair_weight": 0}},
    "without MEL": {"device": {"without": ("mel",)}},
    "without TransGate": {"device": {"without": ("trans_gate",)}},
    "without adaptation on the device": {"device": {"adapt_steps": 0}},
    "without the meta-learned start": {"device": {"meta_steps": 0}},
    "without covering slates": {"feedback": {"covering": 1}},
    "without subnetwork B": {"feedback": {"steps": 0}},
    "without reports steering retrieval": {"feedback": {"steering": False}},
    "without feedback": {"feedback": {"rounds": 0}},
    "with exact feedback": {"privacy": {"exact": True}},
    "the paper's preset": presets.paper().model_dump(exclude_defaults=True),
}
_DRAWS = 2000
# A few bursts can decide one cut of a timed log, so one cut misleads.
_CUTS = (0.6, 0.75, 0.9)


def score(task: Task, variant: str, settings: Settings, seed: int) -> pl.DataFrame:
    """A row per stage and user."""
    logs = Logs((str(task.file("events")),), (str(task.file("items")),), (), task.target)
    truth, rows = task.read("truth"), []
    users = truth.select("user_id", "slice").unique().sort("user_id")
    with tempfile.TemporaryDirectory() as folder:
        run_loop(InProcess(), logs, RunFolder(Location.of(folder)), settings, seed, silent)
        run = Run(folder)
        for stage in STAGES if variant == "default" else ["device"]:
            lists = run.recommend(users["user_id"], stage=stage, top=50)
            top_10, top_50 = (per_user_metrics(lists, truth, at=at) for at in (10, 50))
            rows.append(users.with_columns(top_10["ndcg"], top_50["recall"], stage=pl.lit(stage)))
    print(
        f"{task.folder.name}, {variant}, seed {seed}: {rows[-1]['ndcg'].mean():.4f}",
        file=sys.stderr,
    )
    return pl.concat(rows).with_columns(task=pl.lit(task.folder.name), variant=pl.lit(variant))


def ratio(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    """The geometric mean over tasks, with a 95% interval from resampling each task's users."""
    rng, logs = np.random.default_rng(0), []
    for above, below in zip(ours, theirs, strict=True):
        draws = np.vstack(
            [np.arange(len(above)), rng.integers(len(above), size=(_DRAWS, len(above)))]
        )
        logs.append(np.log(above[draws].mean(1) / below[draws].mean(1)))
    found, *resampled = np.exp(np.mean(logs, axis=0))
    low, high = np.percentile(resampled, [2.5, 97.5])
    return f"{found:.3f} ({low:.3f} to {high:.3f})"


def print_table(*rows: list[str]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print()


def report(results: pl.DataFrame) -> None:
    keys = ["task", "variant", "stage", "user_id", "slice"]
    means = results.group_by(keys).mean().sort(keys)  # over seeds
    names = results["task"].unique(maintain_order=True).to_list()

    def values(
        task: str, stage: str, variant: str = "default", metric: str = "ndcg", **only: str
    ) -> np.ndarray:
        return means.filter(task=task, stage=stage, variant=variant, **only)[metric].to_numpy()

    def stages(task: str, **which: str) -> list[str]:
        return [f"{values(task, stage, **which).mean():.4f}" for stage in STAGES]

    print("NDCG@10, all users\n")
    print_table(
        ["task", *STAGES, "standard error of device", "device over raw"],
        *(
            [
                name,
                *stages(name),
                f"{own.std() / len(own) ** 0.5:.4f}",
                ratio([own], [values(name, "raw")]),
            ]
            for name, own in ((name, values(name, "device")) for name in names)
        ),
    )
    print("Cold users\n")
    print_table(
        [
            "task",
            *(f"{stage}, {metric}" for metric in ("NDCG@10", "Recall@50") for stage in STAGES),
        ],
        *(
            [name, *stages(name, slice="cold"), *stages(name, slice="cold", metric="recall")]
            for name in names
        ),
    )
    if variants := [variant for variant in ABLATIONS if variant in results["variant"]]:
        defaults = [values(name, "device") for name in names]
        print("NDCG@10 of `device`\n")
        print_table(
            ["variant", *names, "over the default"],
            ["default", *(f"{own.mean():.4f}" for own in defaults), ""],
            *(
                [variant, *(f"{own.mean():.4f}" for own in found), ratio(found, defaults)]
                for variant in variants
                for found in [[values(name, "device", variant) for name in names]]
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path, metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--config", help="settings to use in place of the defaults")
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()

    base = (Settings.from_file(options.config) if options.config else Settings()).model_dump()
    variants = {"default": {}} | (ABLATIONS if options.ablations else {})
    settings = {
        variant: Settings(**base | {name: base[name] | changes[name] for name in changes})
        for variant, changes in variants.items()
    }
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(options.processes, spawn, use_one_thread) as pool,
    ):
        tasks = [Task(path) for path in options.tasks]
        if options.validation:
            tasks = [task.validation(Path(folder), kept) for task in tasks for kept in _CUTS]
        runs = [
            pool.submit(score, task, variant, settings[variant], seed)
            for task, variant, seed in product(tasks, variants, range(options.seeds))
        ]
        report(pl.concat(run.result() for run in runs))


if __name__ == "__main__":
    main()
