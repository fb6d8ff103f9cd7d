"""The columns of logs, shards and ranked lists, and which shard holds a user."""

from typing import NamedTuple

import polars as pl

from decocdr_ray.features.hashing import hash_text
from decocdr_ray.layout import SHARDS


class Role(NamedTuple):
    """What a file holds, and the columns that each of its rows needs."""

    name: str
    keys: tuple[str, ...]


EVENTS = Role("events", ("user_id", "item_id", "domain"))
ITEMS = Role("items", ("domain", "item_id"))
PROFILES = Role("profiles", ("user_id",))
USERS = Role("users", ("user_id",))

EVENT_DETAILS = ("timestamp", "position", "label", "rating")
SINGLE_VALUED = (*EVENTS.keys, *EVENT_DETAILS)

# An event after reading. `time` is in seconds, and `position` is still the log's own number.
EVENT = pl.Schema(
    {
        "user_id": pl.String,
        "item_id": pl.String,
        "time": pl.Float64,
        "position": pl.Float64,
        "positive": pl.Boolean,
        "domain": pl.String,
    }
)

LISTS = pl.Schema(
    {"user_id": pl.String, "item_id": pl.String, "rank": pl.Int64, "score": pl.Float32}
)


def shard_of(user_ids: pl.Series) -> pl.Series:
    """Each user's shard: the CRC-32 of the id's UTF-8 bytes, modulo the number of shards.

    Stored runs are looked up by it, so it can't be Polars' hash, which changes between releases.
    """
    return pl.Series("shard", hash_text(user_ids) % SHARDS, dtype=pl.Int32)
