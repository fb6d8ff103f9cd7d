import polars as pl
import pytest

from decocdr_ray.data.synthetic import write_synthetic_logs


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return write_synthetic_logs(tmp_path_factory.mktemp("logs"), users=300, items=400)


def test_the_seed_decides_the_files(logs, tmp_path):
    same = write_synthetic_logs(tmp_path / "same", users=300, items=400)
    other = write_synthetic_logs(tmp_path / "other", users=300, items=400, seed=1)
    for name in ("events", "items", "profiles", "users", "truth"):
        assert getattr(same, name).read_bytes() == getattr(logs, name).read_bytes()
    assert other.events.read_bytes() != logs.events.read_bytes()


def test_slices_keep_none_two_or_all_target_events(logs):
    kept = pl.read_csv(logs.events).filter(domain=logs.target).group_by("user_id").len()
    users = pl.read_csv(logs.truth).select("user_id", "slice").unique()
    most = dict(users.join(kept, on="user_id").group_by("slice").agg(pl.max("len")).iter_rows())
    assert set(users["slice"]) == {"cold", "sparse", "warm"}
    assert "cold" not in most
    assert most["sparse"] == 2
    assert most["warm"] > 10


def test_the_truth_holds_only_target_items_new_to_the_user(logs):
    truth = pl.read_csv(logs.truth)
    assert truth["item_id"].str.starts_with(logs.target).all()
    assert truth.join(pl.read_csv(logs.events), on=["user_id", "item_id"]).is_empty()
    assert set(pl.read_csv(logs.users)["user_id"]) == set(truth["user_id"])


def test_local_logs_predict_the_target_items_of_cold_users(logs):
    items = pl.read_csv(logs.items).select("item_id", "category")
    local = pl.read_csv(logs.events).filter(pl.col("domain") != logs.target)
    favourite = (
        local.join(items, on="item_id")
        .group_by("user_id")
        .agg(favourite=pl.col("category").mode().min())
    )
    truth = pl.read_csv(logs.truth).filter(slice="cold").join(items, on="item_id")
    truth = truth.join(favourite, on="user_id")
    chance = 1 / items["category"].n_unique()
    assert (truth["category"] == truth["favourite"]).mean() > 3 * chance


def test_the_smallest_size_works(tmp_path):
    logs = write_synthetic_logs(tmp_path, users=1, items=1)
    assert pl.read_csv(logs.items).height == 3
