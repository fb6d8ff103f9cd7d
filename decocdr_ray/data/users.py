"""The list of users to recommend for."""

from functools import partial

from decocdr_ray.data.opening import open_source
from decocdr_ray.data.rows import with_all_keys
from decocdr_ray.data.schema import USERS
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.sources import Source


def read_user_ids(path: str, float_ids: bool | None = None) -> list[str]:
    """The `user_id` column of a file, in its order, each id once. `float_ids` is the run's."""
    # A list too many does no harm, and here nothing could say that a user was left out.
    files, _ = open_source(Source(path), USERS, DataSettings(float_ids=float_ids, totals=()))
    with_ids = partial(with_all_keys, role=USERS)
    batches = (rows["user_id"] for file in files for rows, _ in file.read(with_ids))
    return list(dict.fromkeys(user_id for batch in batches for user_id in batch))
