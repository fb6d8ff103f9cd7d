"""The stages that a fit has finished, so that an interrupted one goes on from there."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import msgspec

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.progress import Progress, Stages
from decocdr_ray.storage import Location

T = TypeVar("T")
FORMAT = 1
_ONCE = ("shards", "first-step")
STAGE_KINDS = (*_ONCE, "devices", "second-step")


class Paused(DecocdrError):
    """The fit has reached the stage at which it was asked to stop."""


class _Entry(msgspec.Struct):
    seconds: float
    result: Any


class _Pages(msgspec.Struct):
    format: int = FORMAT
    stages: dict[str, _Entry] = {}
    models: list[str] = []  # what `cloud/models` held after the last of them


class Journal:
    def __init__(
        self,
        cloud: CloudFolder,
        stages: Stages,
        file: Location | None = None,
        until: str | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Without a `file` nothing is remembered. `check` raises if this fit must not go on."""
        self._cloud, self._stages, self._file, self._check = cloud, stages, file, check
        self._until, self._reached, self._pages = until, False, _Pages()
        if file and file.exists():
            try:
                self._pages = msgspec.json.decode(file.read_bytes(), type=_Pages)
            except msgspec.DecodeError as error:
                raise DecocdrError(f"{file}: damaged; delete it to start again") from error
            self.rollback()()

    @property
    def seconds(self) -> dict[str, float]:
        return {name: entry.seconds for name, entry in self._pages.stages.items()}

    def stage(self, name: str, kind: str, work: Callable[[Progress], T], result: type[T]) -> T:
        """Do `work`, unless an earlier attempt finished it. It must bear being begun again."""
        if entry := self._pages.stages.get(name):
            self._stages(f"{name}: done earlier")(1)
            self._reached |= kind == self._until and kind in _ONCE
            return msgspec.convert(entry.result, result)
        if self._reached:
            raise Paused(f"Paused before: {name}")
        self._check()
        started, progress = time.monotonic(), self._stages(name)
        outcome = work(progress)
        self._pages.stages[name] = _Entry(round(time.monotonic() - started, 1), outcome)
        self._pages.models = [file.name for file in self._cloud.models.children()]
        self._check()
        if self._file:
            self._file.write_bytes(msgspec.json.encode(self._pages))
        progress(1)
        self._reached = kind == self._until
        return outcome

    def rollback(self) -> Callable[[], None]:
        """A function for any node, which removes the versions that no finished stage published."""
        return partial(_keep_only, self._cloud.models, self._pages.models)


def _keep_only(folder: Location, names: list[str]) -> None:
    for file in folder.children():
        if file.name not in names:
            file.delete()
