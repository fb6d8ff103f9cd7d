"""Fits the product to a task, without the training that can't change its lists."""

import random
import shutil

import msgspec
import polars as pl

from decocdr_ray.backend import Backend, Training
from decocdr_ray.cloud.model import DESCRIPTION_FILE, Description
from decocdr_ray.cloud.users import read_simulated_reports
from decocdr_ray.cloud.versions import FIRST_VERSION, VersionFiles, publish
from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.evaluation.task import Task
from decocdr_ray.layout import SHARDS, CloudFolder, RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.progress import Progress, silent
from decocdr_ray.storage import Location
from decocdr_ray.summary import RunSummary

_AS_READ = DataSettings(time_unit="s", float_ids=False, totals=())


def fit_task(
    backend: Backend,
    task: Task,
    run: RunFolder,
    settings: Settings,
    first_step: Location | None = None,
) -> RunSummary:
    """What `decocdr fit` does, on the task's visible events and with its whole pool.

    The first step is copied from the folder `first_step`, or left there if that doesn't exist yet.
    """
    bare = task.pool.select("item_id", domain=pl.lit(task.target))
    bare = bare.join(task.items, on=bare.columns, how="anti")
    tables = {
        "events": task.events.rename({"time": "timestamp", "positive": "label"}),
        "items": pl.concat([task.items, bare], how="diagonal"),
        "profiles": task.profiles,
    }
    folder, files = run.root / "logs", []
    for name, table in tables.items():
        file = folder / f"{name}.parquet"
        file.write_table(table)
        files.append([file.path] if table.height else [])
    logs = Logs(files[0], files[1], files[2], task.target, _AS_READ)
    sparing = _Sparing(backend, run.cloud, settings, first_step)
    summary = run_loop(sparing, logs, run, settings, task.protocol.seed, silent)
    folder.delete()
    return summary


class _Sparing:
    """A backend that trains a shared first step once, and the second step after the last reports.

    Each second step starts from the first version, and no simulated report depends on it.
    """

    def __init__(
        self, backend: Backend, cloud: CloudFolder, settings: Settings, first_step: Location | None
    ) -> None:
        self.shard, self.simulate, self._train = backend.shard, backend.simulate, backend.train
        self._cloud, self._settings, self._first_step = cloud, settings, first_step

    def train(self, training: Training, progress: Progress) -> None:
        cloud, kept = self._cloud, self._first_step
        if cloud.models.exists():
            if self._has_all_reports():
                self._train(training, progress)
        elif kept and kept.exists():
            shutil.copytree(kept.path, cloud.root.path, dirs_exist_ok=True)
            self._resize_slates()
        else:
            self._train(training, progress)
            if kept:
                shutil.copytree(cloud.root.path, (draft := kept.draft()).path)
                draft.move_to(kept)

    def _has_all_reports(self) -> bool:
        """Simulated rounds happen at one moment, so the budget may end them early."""
        ledger, noise = Ledger(), random.Random(0)
        for _ in range(self._settings.feedback.rounds):
            ledger.release([0], 2, self._settings.privacy, 0, noise)
        senders = read_simulated_reports(self._cloud, range(SHARDS))["user_id"]
        return len(senders) >= len(ledger.charges) * senders.n_unique()

    def _resize_slates(self) -> None:
        files = dict(VersionFiles(self._cloud, FIRST_VERSION))
        description = Description.from_bytes(files[DESCRIPTION_FILE])
        slate_size = self._settings.feedback.slate_size
        resized = msgspec.structs.replace(description, slate_size=slate_size)
        self._cloud.models.delete()
        publish(self._cloud, files | {DESCRIPTION_FILE: msgspec.json.encode(resized)})
