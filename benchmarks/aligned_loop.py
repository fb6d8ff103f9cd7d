"""What aligned vectors add to the loop.

    python benchmarks/aligned_loop.py [TASK...] [--planted] [--attributes] [--validation]

Each task is fitted with `features.align` off and on, without its attributes unless --attributes
is given. --planted adds a synthetic task. Choose settings with --validation.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy import print_table, ratio
from tasks import Task

from decocdr_ray import Run, Settings
from decocdr_ray.alignment.planted import planted_logs
from decocdr_ray.api.run import STAGES
from decocdr_ray.backend import InProcess
from decocdr_ray.data.logs import Logs
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.layout import RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location


def planted_task(folder: Path) -> Task:
    logs, task = planted_logs(users=3000, items=600, pairs=150), Task(folder / "planted")
    task.folder.mkdir()
    items = logs.events.select("item_id", "domain").unique().sort("item_id")
    for name, table in {"events": logs.events, "truth": logs.truth, "items": items}.items():
        table.write_csv(task.file(name), compression="gzip")
    (task.folder / "target.txt").write_text(logs.target)
    return task


def without_attributes(task: Task, folder: Path) -> Task:
    bare = Task(
        shutil.copytree(task.folder, folder / task.folder.name, copy_function=shutil.copyfile)
    )
    bare.folder.chmod(0o700)
    task.read("items").select("item_id", "domain").write_csv(bare.file("items"), compression="gzip")
    return bare


def fit(task: Task, settings: Settings, align: bool, seed: int) -> tuple[dict, int, float]:
    """Each stage's NDCG@10 by user, the pairs that were found, and the trust."""
    features = settings.features.model_copy(update={"align": align})
    settings = settings.model_copy(update={"features": features})
    logs = Logs((str(task.file("events")),), (str(task.file("items")),), (), task.target)
    truth = task.read("truth")
    users = truth["user_id"].unique().sort()
    with tempfile.TemporaryDirectory() as folder:
        summary = run_loop(
            InProcess(), logs, RunFolder(Location.of(folder)), settings, seed, silent
        )
        lists = {stage: Run(folder).recommend(users, stage=stage, top=10) for stage in STAGES}
    ndcg = {s: per_user_metrics(lists[s], truth, at=10)["ndcg"].to_numpy() for s in STAGES}
    pairs = sum(provider.pairs for provider in summary.aligned.values())
    return ndcg, pairs, summary.rounds[-1].trust if summary.rounds else np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", type=Path, metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--config", help="settings to use in place of the defaults")
    for flag in ("--planted", "--attributes", "--validation"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    settings = Settings.from_file(options.config) if options.config else Settings()
    use_one_thread()

    rows, with_it, without = [], [], []
    with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as cut:
        tasks = [Task(path) for path in options.tasks]
        if not options.attributes:
            tasks = [without_attributes(task, Path(whole)) for task in tasks]
        tasks += [planted_task(Path(whole))] if options.planted else []
        for task in tasks:
            task = task.validation(Path(cut)) if options.validation else task
            off, on = (
                [fit(task, settings, align, seed) for seed in range(options.seeds)]
                for align in (False, True)
            )
            ndcg = [np.mean([run[0][stage] for run in on], axis=0) for stage in STAGES]
            with_it.append(ndcg[-1])
            without.append(np.mean([run[0]["device"] for run in off], axis=0))
            pairs, trust = np.mean([run[1:] for run in on], axis=0)
            means = (f"{each.mean():.4f}" for each in (without[-1], *ndcg))
            gain = ratio(with_it[-1:], without[-1:])
            rows.append([task.folder.name, f"{pairs:.0f}", f"{trust:.2f}", *means, gain])
            print(*rows[-1], file=sys.stderr)
    print("NDCG@10, all users\n")
    print_table(["task", "pairs", "trust", "device, off", *STAGES, "device, on over off"], *rows)
    print(f"All tasks: {ratio(with_it, without)}")


if __name__ == "__main__":
    main()
