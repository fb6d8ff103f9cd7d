"""The record of a finished run. It counts local rows, so it lies outside `cloud/`."""

from __future__ import annotations

import msgspec

from decocdr_ray.alignment.outcome import Provider
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.destination import unfinished_beside
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder

FORMAT = 1


class RoundSummary(msgspec.Struct, frozen=True):
    reports: int
    trust: float


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    target: str
    data: ShardSummary
    clock: str  # time, order or none
    item_kinds: dict[str, str]
    profile_kinds: dict[str, str]
    unreadable: dict[str, int]  # per numeric attribute, the values that were taken as missing
    unusable: dict[str, int]  # per local domain, the events whose items have no usable attribute
    aligned: dict[str, Provider] = {}  # by domain, if this fit was to train aligned vectors
    rounds: list[RoundSummary]
    no_rounds_because: str | None
    model_version: str
    seconds: dict[str, float]  # by stage
    settings: dict

    def save(self, run: RunFolder) -> None:
        run.summary.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, run: RunFolder) -> RunSummary:
        if not run.summary.exists():
            if unfinished_beside(run.root):
                raise DecocdrError(f"{run.root}: its fit has not finished; the same fit goes on")
            raise DecocdrError(f"{run.root}: not a run; `decocdr fit` makes one")
        try:
            fields = msgspec.json.decode(run.summary.read_bytes(), type=dict)
            if fields.get("format") != FORMAT:
                raise DecocdrError(f"{run.root}: this run's format needs a newer decocdr-ray")
            return msgspec.convert(fields, cls)
        except msgspec.DecodeError as error:
            raise DecocdrError(f"{run.summary}: damaged ({error})") from error
