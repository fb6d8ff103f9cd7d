"""Task folders, and validation tasks cut from their events."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Task:
    """A folder with events.csv.gz, items.csv.gz, target.txt and truth.csv.gz.

    The truth has `user_id, item_id, slice`, where the slice is cold, sparse or warm.
    """

    folder: Path

    @property
    def target(self) -> str:
        return (self.folder / "target.txt").read_text().strip()

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.csv.gz"

    def read(self, name: str) -> pl.DataFrame:
        return pl.read_csv(self.file(name), infer_schema=False)

    def validation(self, folder: Path, kept: float = 0.75) -> "Task":
        """The same kind of task from the events alone, to tune on. `kept` of them are its past."""
        events, in_target = self.read("events"), pl.col("domain") == self.target
        if "timestamp" in events.columns:
            time = pl.col("timestamp").cast(pl.Float64)
            later = time > time.filter(in_target).quantile(kept)
        elif "position" in events.columns:
            place = pl.col("position").cast(pl.Float64).rank() / pl.len()
            later = in_target & (place.over("user_id", "domain") > kept)
        else:
            draws = np.random.default_rng(0).random(events.height)
            later = in_target & pl.lit(pl.Series(draws > kept))
        pair, past = ["user_id", "item_id"], events.filter(~later)
        known = past.filter(in_target).select(pair).unique()
        size = pl.col("len").fill_null(0)
        truth = (
            events.filter(later, in_target)
            .select(pair)
            .unique()
            .join(known, on=pair, how="anti")
            .join(known.group_by("user_id").len(), on="user_id", how="left")
            .select(
                *pair,
                slice=size.clip(0, 3).replace_strict({0: "cold", 3: "warm"}, default="sparse"),
            )
        )
        task = Task(folder / f"{self.folder.name}@{kept}")
        task.folder.mkdir()
        past.write_csv(task.file("events"), compression="gzip")
        truth.write_csv(task.file("truth"), compression="gzip")
        for name in ("items.csv.gz", "target.txt"):
            shutil.copyfile(self.folder / name, task.folder / name)
        return task
