"""The list of users to recommend for."""

import polars as pl

from decocdr_ray.data.opening import open_source
from decocdr_ray.data.rows import Kept, with_keys
from decocdr_ray.data.schema import USERS
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.sources import Source
from decocdr_ray.errors import DecocdrError


def read_user_ids(path: str, float_ids: bool | None = None) -> list[str]:
    """The `user_id` column of a file, in its order, each id once. `float_ids` is the run's."""
    # A list too many does no harm, and here nothing could say that a user was left out.
    files, _ = open_source(Source(path), USERS, DataSettings(float_ids=float_ids, totals=()))
    batches = (rows["user_id"] for file in files for rows, _ in file.read(_with_ids))
    return list(dict.fromkeys(user_id for batch in batches for user_id in batch))


def _with_ids(batch: pl.DataFrame) -> Kept:
    kept = with_keys(batch, USERS)
    if kept.dropped:
        raise DecocdrError("has no user_id")
    return kept
