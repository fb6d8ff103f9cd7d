"""A search over settings and seeds, scored on a validation cut."""

from __future__ import annotations

import hashlib
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import yaml

from decocdr_ray.config import Settings
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation import statistics
from decocdr_ray.evaluation.checking import changed
from decocdr_ray.evaluation.method import Alone, Bench
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.scoring import Scoring
from decocdr_ray.simulation import Stage
from decocdr_ray.storage import Location

FORMAT = 1
Changes = dict[str, Any]
_MARK = "# Written by decocdr sweep, which replaces this file while it begins with this line.\n"


@dataclass(frozen=True)
class Trial:
    changes: Changes
    seed: int


class Point(msgspec.Struct, frozen=True):
    changes: Changes
    ndcg: statistics.Estimate
    by_seed: list[float]
    over_start: statistics.Gain


class SweepResults(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    stage: str
    pooled: bool
    protocol: str
    top: int
    users: int
    points: list[Point]
    """The best first."""


def points_of(space: Mapping[str, Sequence[Any]], settings: Settings, most: int) -> list[Changes]:
    """The unchanged settings, and then the whole grid or a repeatable sample of it."""
    lists = isinstance(space, Mapping) and all(isinstance(v, list | tuple) for v in space.values())
    if not (lists and space and all(space.values())):
        raise DecocdrError("a space lists values for each setting: `ranking.steps: [500, 1000]`")
    for key, values in space.items():
        if str(key).partition(".")[0] in ("data", "cluster"):
            raise DecocdrError(f"{key}: a sweep reads the logs once, and trains on one worker")
        for value in values:
            changed(settings, {str(key): value})
    shape = [len(values) for values in space.values()]
    if (size := math.prod(shape)) >= 2**62:
        raise DecocdrError("the space has too many combinations")
    drawn = sorted(random.Random(0).sample(range(size), min(most, size)))
    grid = (zip(space, np.unravel_index(number, shape), strict=True) for number in drawn)
    points = [{}, *({key: space[key][int(place)] for key, place in each} for each in grid)]
    distinct = {changed(settings, each).model_dump_json(): each for each in reversed(points)}
    return [each for each in points if any(each is kept for kept in distinct.values())]


@dataclass(frozen=True)
class Sweep:
    bench: Bench
    stage: Stage
    records: Location
    """A file per finished trial, named by all that its result depends on."""
    fingerprint: str

    @classmethod
    def of(cls, bench: Bench, stage: Stage, records: Location) -> Sweep:
        """What `evaluate` would hold out stays unread, and so do local logs if `stage` is raw."""
        task = (bench.task.with_domains(()) if stage == "raw" else bench.task).validation
        if task.truth.is_empty() or task.seen.is_empty():
            raise DecocdrError("these logs are too small for a validation cut")
        digest = hashlib.sha256(f"{FORMAT} {stage} {task.protocol}".encode())
        for table in (task.events, task.items, task.profiles, task.truth):
            for rows in table.iter_slices():
                digest.update(rows.write_csv().encode())
        return cls(replace(bench, task=task), stage, records, digest.hexdigest())

    def is_done(self, trial: Trial) -> bool:
        return self._record(trial).exists()

    def play(self, trial: Trial) -> float:
        task, settings = self.bench.task, changed(self.bench.settings, trial.changes)
        seeded = replace(task, protocol=task.protocol.model_copy(update={"seed": trial.seed}))
        bench = replace(self.bench, task=seeded)
        (scored,) = Scoring(Product("trial", settings, stages=(self.stage,))).run(
            bench, Alone(bench)
        )
        self._record(trial).write_table(scored.users.select("ndcg"))
        return float(scored.users["ndcg"].to_numpy().mean())

    def results(self, points: Sequence[Changes], seeds: Sequence[int]) -> SweepResults:
        task = self.bench.task
        found = np.array(
            [
                [self._record(Trial(changes, seed)).read_table()["ndcg"] for seed in seeds]
                for changes in points
            ]
        )
        start = found[0].mean(0)
        scored = [
            Point(
                changes,
                statistics.mean(by_user),
                each.mean(1).tolist(),
                statistics.gain(by_user, start),
            )
            for changes, each, by_user in zip(points, found, found.mean(1), strict=True)
        ]
        return SweepResults(
            stage=self.stage,
            pooled=bool(task.local_domains),
            protocol=f"validation: {task.description}",
            top=task.protocol.top,
            users=len(task.users),
            points=sorted(scored, key=lambda point: -point.ndcg.value),
        )

    def _record(self, trial: Trial) -> Location:
        settings = changed(self.bench.settings, trial.changes).model_dump_json(exclude={"cluster"})
        name = hashlib.sha256(f"{self.fingerprint} {settings} {trial.seed}".encode()).hexdigest()
        return self.records / f"{name[:32]}.parquet"


def best_config(settings: Settings, results: SweepResults) -> str:
    """YAML for `fit --config`."""
    chosen = changed(settings, results.points[0].changes)
    values = chosen.model_dump(mode="json", exclude_defaults=True)
    pooled = results.pooled or settings.tuned_on == "pooled"
    values["tuned_on"] = "pooled" if pooled else "target"
    origin = (
        "Users' local logs chose these settings, outside any privacy budget."
        if pooled
        else "Target events alone chose these settings."
    )
    return f"{_MARK}# {origin}\n{yaml.safe_dump(values, allow_unicode=True)}"


def check_replaceable(best: Location, results: Location) -> None:
    """A sweep replaces only what a sweep wrote."""
    for file, is_own in ((best, _is_best_config), (results, _is_results)):
        try:
            foreign = file.exists() and not is_own(file.read_bytes())
        except (OSError, ValueError, msgspec.DecodeError):
            foreign = True
        if foreign:
            raise DecocdrError(f"{file}: exists and is not from a sweep; choose another folder")


def _is_best_config(content: bytes) -> bool:
    return content.startswith(_MARK.encode())


def _is_results(content: bytes) -> bool:
    return set(msgspec.json.decode(content, type=dict)) == set(SweepResults.__struct_fields__)
