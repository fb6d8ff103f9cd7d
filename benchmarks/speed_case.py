"""One size of input for speed.py, and the clocks that fill its column."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import polars as pl
import yaml

from decocdr_ray import Run
from decocdr_ray.data.synthetic import write_synthetic_logs

T = TypeVar("T")
DECOCDR = Path(sys.executable).with_name("decocdr")
SHORT = {
    "retrieval": {"epochs": 1},
    "ranking": {"cuts": 2, "episodes": 1000, "steps": 20},
    "device": {"meta_steps": 5},
    "feedback": {"steps": 10},
}
_MOST_REPEATS, _LONGEST_REPEATING_S = 25, 1.0


class Case:
    """Commands run in `folder`, where `short.yaml` shortens training."""

    def __init__(self, folder: Path, users: int, items: int, training: str) -> None:
        self.folder, self.users, self.training = folder, users, training
        self.cells: dict[str, str] = {}
        self.logs = logs = write_synthetic_logs(folder, users=users, items=items, seed=11)
        self.inputs = f"--events {logs.events.name} --items {logs.items.name} --target shop"
        self.user_ids = pl.read_csv(logs.users)["user_id"].to_list()
        (folder / "short.yaml").write_text(yaml.safe_dump(SHORT))
        self.note("events in the log", f"{pl.read_csv(logs.events).height:,}")

    @cached_property
    def run(self) -> Run:
        """Fitted once, for every row that needs a run."""
        arguments = f"fit {self.inputs} --profiles {self.logs.profiles.name} --out run"
        self.trains("`decocdr fit`, `fit`", arguments, short=self.training == "short")
        run = Run(self.folder / "run")
        for stage, seconds in run.summary.seconds.items():
            self.note(f"... {stage}", duration(seconds))
        return run

    def note(self, row: str, cell: str) -> None:
        self.cells[row] = cell
        print(f"{row}: {cell}", file=sys.stderr, flush=True)

    def once(self, row: str, call: Callable[[], T]) -> T:
        started = time.perf_counter()
        result = call()
        self.note(row, duration(time.perf_counter() - started))
        return result

    def often(self, row: str, call: Callable[[], T]) -> T:
        """The median, after a first call that is not timed."""
        result, seconds = call(), []
        while len(seconds) < _MOST_REPEATS and sum(seconds) < _LONGEST_REPEATING_S:
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        self.note(row, duration(statistics.median(seconds)))
        return result

    def command(self, row: str, arguments: str) -> str:
        """In a new process, start-up included. Returns what it printed."""
        done = self.once(
            row,
            lambda: subprocess.run(
                [DECOCDR, *arguments.split()], cwd=self.folder, capture_output=True, text=True
            ),
        )
        if done.returncode:
            raise RuntimeError(f"decocdr {arguments}\n{done.stderr}")
        return done.stdout.strip()

    def trains(self, row: str, arguments: str, *, short: bool | None = None) -> None:
        short = self.training != "default" if short is None else short
        self.command(row + ", short training" * short, arguments + " --config short.yaml" * short)


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{1000 * seconds:.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f} ms"
