"""What `fit` would make of the logs, without training."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from decocdr_ray.config import Kind
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import write_shards_in_process
from decocdr_ray.features.kinds import count_unreadable, infer_kinds
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location


@dataclass(frozen=True)
class Inspection:
    files: list[InputFile]
    data: ShardSummary
    item_kinds: dict[str, Kind]
    """Of the target's items; without a target, of all."""
    profile_kinds: dict[str, Kind]
    unreadable: dict[str, int]
    """Per numeric attribute, the values that are taken as missing."""


def inspect_logs(logs: Logs, stated_kinds: Mapping[str, Kind]) -> Inspection:
    """Shards the logs in a temporary folder, so that it counts exactly what `fit` would."""
    with tempfile.TemporaryDirectory(prefix="decocdr-") as folder:
        run = RunFolder(Location.of(folder))
        data = write_shards_in_process(logs, run)
        items = (run.cloud if logs.target else run.devices).items.read_table()
        items = items.select(pl.exclude("domain", "item_id"))
        profiles = run.cloud.profiles.read_table().drop("user_id")
    item_kinds, profile_kinds = (infer_kinds(each, stated_kinds) for each in (items, profiles))
    unreadable = count_unreadable(items, item_kinds) | count_unreadable(profiles, profile_kinds)
    return Inspection(logs.open().all, data, item_kinds, profile_kinds, unreadable)
