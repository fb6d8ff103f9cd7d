"""Both sides of the boundary, on whole runs."""

import polars as pl
import pytest

from decocdr_ray import Run
from decocdr_ray.cloud.versions import FIRST_VERSION, VersionFiles
from decocdr_ray.storage import Location


@pytest.fixture(scope="module")
def logs(synthetic):
    return {
        name: pl.read_csv(getattr(synthetic, name), infer_schema=False)
        for name in ("events", "items")
    }


@pytest.fixture(scope="module")
def users(logs):
    return logs["events"]["user_id"].unique().sort().to_list()


def written(folder, **tables):
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in tables}


def files_under(folder: Location):
    for child in folder.children():
        yield from files_under(child) if child.is_folder() else [child]


@pytest.mark.parametrize("change", ["deleted", "rewritten"])
def test_local_logs_leave_the_first_model_and_the_raw_lists_the_same(
    change, fitted_run, fit_in_process, logs, users, synthetic, tmp_path
):
    in_target = pl.col("domain") == synthetic.target
    events, items = logs["events"].filter(in_target), logs["items"].filter(in_target)
    if change == "rewritten":
        local = logs["events"].filter(~in_target)
        local = local.with_columns(pl.col("item_id").reverse(), timestamp=pl.lit("1900000000"))
        local = pl.concat([local, local.head(50).with_columns(user_id=pl.lit("a stranger"))])
        events = pl.concat([local, events]).sample(fraction=1, shuffle=True, seed=0)
        others = (
            logs["items"].filter(~in_target).with_columns(price=pl.lit("free"), isbn=pl.lit("1"))
        )
        items = pl.concat([others, items], how="diagonal")
    other = fit_in_process(**written(tmp_path, events=events, items=items))

    ours, theirs = (Run(run.root.path) for run in (fitted_run, other))
    assert ours.recommend(users, stage="raw", top=50).equals(
        theirs.recommend(users, stage="raw", top=50)
    )
    assert dict(VersionFiles(other.cloud, FIRST_VERSION)) == dict(
        VersionFiles(fitted_run.cloud, FIRST_VERSION)
    )
    # Both had the same seed, which the cloud knows. It must not be enough to repeat the noise.
    assert other.devices.noise_seed.read_bytes() != fitted_run.devices.noise_seed.read_bytes()
    assert not ours.recommend(users).equals(theirs.recommend(users))


def test_no_local_id_or_domain_lies_under_cloud(fitted_run, logs, synthetic):
    local = logs["items"].filter(pl.col("domain") != synthetic.target)
    prefixes = {f"{domain}-".encode() for domain in local["domain"]}
    assert all(item.encode().startswith(tuple(prefixes)) for item in local["item_id"])

    def holds_local_ids(file):
        is_table = file.name.endswith(".parquet")  # compressed, so it must be decoded
        content = file.read_table().write_json().encode() if is_table else file.read_bytes()
        return any(prefix in content for prefix in prefixes)

    assert any(map(holds_local_ids, files_under(fitted_run.devices.root)))
    assert [file.path for file in files_under(fitted_run.cloud.root) if holds_local_ids(file)] == []


def test_other_users_local_data_leaves_a_device_s_first_list_the_same(
    fit_in_process, quick_settings, logs, synthetic, tmp_path
):
    in_target = pl.col("domain") == synthetic.target
    both = logs["events"].group_by("user_id").agg(target=in_target.sum(), local=(~in_target).sum())
    user = both.filter(pl.col("target") > 2, pl.col("local") > 10)["user_id"].min()
    events = logs["events"].filter(in_target | (pl.col("user_id") == user))
    items = logs["items"].filter(in_target | pl.col("item_id").is_in(events["item_id"].implode()))
    before_feedback = quick_settings(feedback={"rounds": 0})
    crowd = Run(fit_in_process(before_feedback).root.path)
    alone = Run(
        fit_in_process(before_feedback, **written(tmp_path, events=events, items=items)).root.path
    )

    first = crowd.recommend([user], top=100)
    assert first.equals(alone.recommend([user], top=100))
    assert not first["item_id"].equals(crowd.recommend([user], stage="raw", top=100)["item_id"])
