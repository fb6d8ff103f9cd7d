"""What the training files hold on one user, and its removal."""

from collections.abc import Iterator

import polars as pl

from decocdr_ray.data.schema import shard_of
from decocdr_ray.layout import CloudFolder
from decocdr_ray.storage import Location


def read_records(cloud: CloudFolder, user_id: str) -> dict[str, list[dict]]:
    """The user's rows, by kind of file."""
    records: dict[str, list[dict]] = {"events": [], "profile": [], "simulated_reports": []}
    for kind, file in _files(cloud, user_id):
        rows = file.read_table().filter(pl.col("user_id") == user_id)
        records[kind] += rows.drop("user_id").to_dicts()
    return records


def erase_records(cloud: CloudFolder, user_id: str) -> None:
    """Also from training examples and a retraining's copies. Two calls must not run at once."""
    for folder in (cloud, cloud.retraining):
        episodes = [file for file in folder.episodes.children() if file.name.endswith(".parquet")]
        for file in [*(file for _, file in _files(folder, user_id)), *episodes]:
            table = file.read_table()
            if (theirs := table["user_id"] == user_id).any():
                file.write_table(table.filter(~theirs))


def _files(cloud: CloudFolder, user_id: str) -> Iterator[tuple[str, Location]]:
    shard = shard_of(pl.Series([user_id]))[0]
    reports = cloud.simulated_reports(shard).children()
    files = [("events", cloud.events(shard)), ("profile", cloud.profiles)]
    files += [("simulated_reports", file) for file in reports if file.name.endswith(".parquet")]
    return ((kind, file) for kind, file in files if file.exists())
