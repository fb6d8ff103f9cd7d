import polars as pl

from decocdr_ray.data.schema import shard_of
from decocdr_ray.layout import SHARDS


def test_shards_never_move_because_stored_runs_depend_on_them():
    # 0xCBF43926 is the published check value of CRC-32.
    ids = pl.Series(["123456789", "a", "é", "a"])
    assert shard_of(ids).to_list() == [0xCBF43926 % 16, 3, 14, 3]


def test_consecutive_ids_spread_evenly():
    sizes = shard_of(pl.int_range(16_000, eager=True).cast(pl.String)).value_counts()["count"]
    assert len(sizes) == SHARDS
    assert sizes.max() < 1.2 * sizes.min()


def test_no_users_and_several_chunks():
    assert shard_of(pl.Series([], dtype=pl.String)).is_empty()
    assert shard_of(pl.Series(["a"]).append(pl.Series(["é"]))).to_list() == [3, 14]
