"""The list of users to recommend for."""

import polars as pl

from decocdr_ray.data.files import InputFile
from decocdr_ray.data.rows import with_keys
from decocdr_ray.data.schema import USER_KEYS
from decocdr_ray.errors import DecocdrError


def read_user_ids(path: str) -> list[str]:
    """The `user_id` column of a file, in its order, each id once."""
    batches = InputFile.open(path, USER_KEYS).read(_user_ids)
    return list(dict.fromkeys(user_id for batch in batches for user_id in batch))


def _user_ids(batch: pl.DataFrame) -> list[str]:
    rows, dropped = with_keys(batch, USER_KEYS, "rows")
    if dropped:
        raise DecocdrError("a row has no user_id")
    return rows["user_id"].to_list()
