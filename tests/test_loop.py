"""The loop's results and its edge cases, without Ray."""

import shutil

import polars as pl
import pytest

from decocdr_ray import DecocdrError, Run
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.users import read_simulated_reports
from decocdr_ray.config import PrivacySettings
from decocdr_ray.device.state import read_states
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.protocol import RecallRequest
from decocdr_ray.simulation import Simulator
from decocdr_ray.storage import Location


@pytest.fixture(scope="module")
def run(fitted_run):
    return Run(fitted_run.root.path)


@pytest.fixture(scope="module")
def truth(synthetic):
    return pl.read_csv(synthetic.truth, infer_schema=False)


@pytest.fixture(scope="module")
def lists(run, truth):
    return {
        stage: run.recommend(truth["user_id"], stage=stage, top=100)
        for stage in ("raw", "cloud", "device")
    }


def test_each_stage_serves_cold_users_better_than_the_one_before(lists, truth):
    cold = truth.filter(slice="cold")
    raw, cloud, device = (per_user_metrics(rows, cold)["ndcg"].mean() for rows in lists.values())
    assert 1.1 * raw < cloud < device


def test_raw_beats_popularity_for_users_with_a_history(lists, truth, synthetic):
    events = pl.read_csv(synthetic.events, infer_schema=False).filter(domain=synthetic.target)
    counts = events.group_by("item_id").agg(pl.col("user_id").n_unique().alias("users"))
    top = counts.sort("users", "item_id", descending=True).head(60).select("item_id")
    warm = truth.filter(slice="warm")
    popular = warm.select("user_id").unique().join(top, how="cross", maintain_order="left_right")
    popular = popular.join(events, on=["user_id", "item_id"], how="anti", maintain_order="left")
    popular = popular.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
    ours, theirs = (per_user_metrics(rows, warm)["ndcg"].mean() for rows in (lists["raw"], popular))
    assert ours > 1.2 * theirs


def test_a_device_only_reorders_its_slate(lists):
    cloud, device = (lists[stage].select("user_id", "item_id") for stage in ("cloud", "device"))
    assert not cloud.equals(device)
    assert cloud.sort(pl.all()).equals(device.sort(pl.all()))


def test_lists_are_full_sorted_and_unseen(lists, truth, synthetic):
    events = pl.read_csv(synthetic.events, infer_schema=False)
    for rows in lists.values():
        assert (
            rows["user_id"]
            .unique(maintain_order=True)
            .equals(truth["user_id"].unique(maintain_order=True))
        )
        assert rows.join(events, on=["user_id", "item_id"]).is_empty()
        for _, own in rows.group_by("user_id"):
            assert own["rank"].to_list() == list(range(1, 101))
            assert own["item_id"].n_unique() == 100
            assert own["score"].is_sorted(descending=True)


def test_serving_starts_without_the_simulated_reports(fitted_run, lists):
    user = lists["raw"]["user_id"][0]
    (slate,) = Provider.open(fitted_run.cloud).slates([RecallRequest(user)])
    served = [item.item_id for item in slate.items]
    assert served == lists["raw"].filter(user_id=user)["item_id"].to_list()
    assert served != lists["cloud"].filter(user_id=user)["item_id"].to_list()


def test_each_round_gets_a_report_from_every_device_and_publishes_a_version(run):
    assert [played.reports for played in run.summary.rounds] == [run.summary.data.users] * 2
    assert run.summary.model_version == "v3"


def test_a_replayed_round_costs_nothing_and_a_third_is_over_budget(fitted_run, synthetic, tmp_path):
    copy = RunFolder(Location.of(shutil.copytree(fitted_run.root.path, tmp_path / "run")))
    copy.devices.noise_seed.write_bytes(b"other noise")
    simulator, before = Simulator(copy, synthetic.target), read_simulated_reports(copy.cloud, [0])
    assert simulator.play(0, 2, PrivacySettings()).reports == before.height / 2 > 0
    assert simulator.play(0, 3, PrivacySettings()).reports == 0
    assert read_simulated_reports(copy.cloud, [0]).equals(before)
    states = read_states(copy.devices.states(0)).values()
    assert {sum(cost for _, cost in state.ledger.charges) for state in states} == {8}


def test_unrelated_local_logs_earn_little_trust(fit_in_process, run, synthetic, tmp_path):
    events = pl.read_csv(synthetic.events, infer_schema=False)
    users = events["user_id"].unique().sort()
    stranger = pl.col("user_id").replace_strict(users, users.shuffle(seed=0))
    owner = pl.when(domain=synthetic.target).then("user_id").otherwise(stranger)
    events.with_columns(user_id=owner).write_csv(tmp_path / "events.csv")
    unrelated = Run(fit_in_process(events=tmp_path / "events.csv").root.path)
    assert unrelated.summary.rounds[-1].trust <= 0.2
    assert run.summary.rounds[-1].trust >= 0.8


def test_without_a_seed_the_noise_differs_between_runs(fit_in_process, fitted_run):
    unseeded = fit_in_process(seed=None)
    ours, theirs = (read_simulated_reports(r.cloud, range(SHARDS)) for r in (fitted_run, unseeded))
    assert ours["user_id"].equals(theirs["user_id"])
    assert not ours["answer"].equals(theirs["answer"])
    assert len(unseeded.devices.noise_seed.read_bytes()) >= 32


def test_local_items_without_the_target_s_attributes_are_counted(
    fit_in_process, quick_settings, run, synthetic, tmp_path
):
    items = pl.read_csv(synthetic.items, infer_schema=False).filter(pl.col("domain") != "news")
    items.write_csv(tmp_path / "items.csv")
    (tmp_path / "profiles.csv").write_text("user_id,segment\nno events,a\n")
    settings = quick_settings(feedback={"rounds": 1}, device={"meta_steps": 0})
    other = fit_in_process(
        settings, items=tmp_path / "items.csv", profiles=tmp_path / "profiles.csv"
    )
    assert Run(other.root.path).summary.unusable == {"news": run.summary.data.events["news"]}
    assert run.summary.unusable == {}
    assert "no events" in read_simulated_reports(other.cloud, range(SHARDS))["user_id"]


def test_a_damaged_table_is_named(fitted_run, tmp_path):
    copy = RunFolder(Location.of(shutil.copytree(fitted_run.root.path, tmp_path / "run")))
    copy.cloud.profiles.write_bytes(copy.cloud.profiles.read_bytes()[:100])
    with pytest.raises(DecocdrError, match=r"profiles\.parquet: this file is damaged"):
        Run(copy.root.path).recommend(["u"])


ROWS = [
    ("007", "a", "t"),
    ("007", "b", "t"),
    ("7", "b", "t"),
    ("7", "c", "t"),
    ("NA", "a", "other"),
]


@pytest.mark.parametrize("time_column", ["timestamp", "position", None])
@pytest.mark.parametrize("described", [True, False])
def test_a_tiny_log_gives_every_user_all_their_unseen_items(
    time_column, described, fit_in_process, tmp_path
):
    events = pl.DataFrame(ROWS, ["user_id", "item_id", "domain"], orient="row")
    (events.with_row_index(time_column) if time_column else events).write_csv(tmp_path / "e.csv")
    (tmp_path / "i.csv").write_text("item_id,domain,title\na,t,red hat\nb,t,red cap\na,other,hat\n")
    items = tmp_path / "i.csv" if described else None
    run = Run(
        fit_in_process(target="t", events=tmp_path / "e.csv", items=items, profiles=None).root.path
    )
    for stage in ("raw", "cloud", "device"):
        rows = run.recommend(["007", "7", "NA", "new"], stage=stage)
        assert rows["score"].is_finite().all()
        found = dict(rows.group_by("user_id").agg(pl.col("item_id").sort().str.join()).rows())
        assert found == {"007": "c", "7": "a", "NA": "abc", "new": "abc"}


def test_a_log_of_one_event_fits_and_its_user_has_nothing_left(fit_in_process, tmp_path):
    (tmp_path / "e.csv").write_text("user_id,item_id,domain,timestamp\nu,a,t,5\n")
    run = Run(
        fit_in_process(target="t", events=tmp_path / "e.csv", items=None, profiles=None).root.path
    )
    assert run.recommend(["u", "new"]).select("user_id", "item_id").rows() == [("new", "a")]
    assert run.summary.no_rounds_because == "the logs have no local domain"


def test_a_stray_date_leaves_the_clock_alone(
    fit_in_process, fitted_run, quick_settings, synthetic, tmp_path
):
    events = pl.read_csv(synthetic.events).filter(domain=synthetic.target)
    stray = events.head(2).with_columns(timestamp=pl.Series([1, 4_000_000_000]))
    pl.concat([events, stray]).write_csv(tmp_path / "e.csv")
    run = fit_in_process(quick_settings(device={"meta_steps": 0}), events=tmp_path / "e.csv")
    ours, usual = (
        Provider.open(r.cloud).recaller.model.description.clock for r in (run, fitted_run)
    )
    assert ours.end - ours.start == pytest.approx(usual.end - usual.start, rel=0.15)


def test_an_item_that_is_half_of_all_rows_ranks_first(fit_in_process, synthetic, tmp_path):
    events = pl.read_csv(synthetic.events, infer_schema=False).filter(domain=synthetic.target)
    pl.concat([events, events.with_columns(item_id=pl.lit("hit"))]).write_csv(tmp_path / "e.csv")
    run = Run(fit_in_process(events=tmp_path / "e.csv").root.path)
    assert run.recommend(["new"], stage="raw", top=1)["item_id"].to_list() == ["hit"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"users": [7]}, "text"), ({"stage": "final"}, "unknown stage"), ({"top": 0}, "at least 1")],
)
def test_bad_arguments_are_named(run, arguments, cause):
    with pytest.raises(DecocdrError, match=cause):
        run.recommend(**{"users": ["u"]} | arguments)
