import numpy as np
import polars as pl
import pytest

from decocdr_ray.backend import InProcess
from decocdr_ray.cli.main import main
from decocdr_ray.cloud.log import read_events
from decocdr_ray.cloud.provider import open_recaller, read_items
from decocdr_ray.cloud.users import read_simulated_reports
from decocdr_ray.cloud.versions import newest_version, version_names
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.aligned import write_values
from decocdr_ray.layout import SHARDS
from decocdr_ray.progress import silent
from decocdr_ray.serving import gathering, retraining
from decocdr_ray.serving.tokens import mint_token

from .harness import Site, bearer, eventually, ids

SMALL = {
    "retrieval": {"epochs": 1},
    "ranking": {"episodes": 500, "steps": 30},
    "device": {"meta_steps": 2},
    "feedback": {"steps": 10},
}
REPORT = {"question": 1, "answer": 3, "epsilon": 4}


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_retraining_learns_from_feedback_and_not_from_the_erased(
    site, user, quick_settings, monkeypatch, caplog
):
    http, cloud = site.replica(), site.cloud
    hidden = ids(http.recall("new"))[0]
    http.put_items(
        {"item_id": "hit", "attributes": {"category": "novel"}}, {"item_id": hidden, "hidden": True}
    )
    fans = [user, *cloud.events(1).read_table()["user_id"].unique().sort(), *map(str, range(60))]
    for fan in fans:
        slate = http.recall(fan, filters=[{"attribute": "category", "any_of": ["novel"]}])
        http.feedback(fan, slate, ["hit"], report=REPORT).raise_for_status()
    assert "hit" not in ids(http.recall("new"))
    backup = cloud.events(0).read_bytes()
    http.ask("DELETE /v1/users", user_id=user)
    cloud.events(0).write_bytes(backup)
    seen, gone = [], []

    def learned_from():
        return set(pl.read_parquet(f"{cloud.retraining.episodes}/*.parquet")["user_id"])

    def train(training, progress):
        draft, shards = cloud.retraining, range(SHARDS)
        seen.append((read_events(draft, shards), read_simulated_reports(draft, shards)))
        if len(seen) == 1:
            InProcess().train(training, progress)
            (file,) = draft.episodes.children()
            late, gone[:] = file.read_bytes(), ["0", min(learned_from() - {"0"})]
            for user_id in gone:
                http.ask("DELETE /v1/users", user_id=user_id)  # while the retraining runs
            assert gone[1] not in learned_from()
            file.write_bytes(late)  # as a worker does that had read the logs before
        else:
            assert gone[1] not in learned_from()
            InProcess().train(training, progress)

    monkeypatch.setattr(retraining, "stored_bundle", lambda *_: None)
    settings = quick_settings(**SMALL)
    version = retraining.retrain(http.operator, train, settings, 0, silent, despite_erasures=True)
    assert "erased meanwhile: 2" in caplog.text
    events, reports = seen[1]
    assert set(events.filter(item_id="hit")["user_id"]) == set(fans) - {user, *gone}
    assert set(reports["user_id"]) == set(fans) - {user, *gone}
    assert user not in events["user_id"]
    assert not cloud.retraining.root.exists()
    assert read_items(cloud, version).height == 701

    assert http.recall("new").model_version != version
    http.promote(version)
    assert "hit" in ids(http.recall("new", k=10))
    assert hidden not in ids(http.recall("new", k=500))
    assert http.recall(user).cold


def test_an_erasure_meanwhile_stops_the_publication(sqlite_site, user, quick_settings):
    operator, before = sqlite_site.replica().operator, version_names(sqlite_site.cloud)
    with pytest.raises(DecocdrError, match="run it again"):
        retraining.retrain(operator, lambda *_: operator.erase(user), quick_settings(), 0, silent)
    assert version_names(sqlite_site.cloud) == before
    assert not sqlite_site.cloud.retraining.root.exists()


def test_a_retraining_keeps_kinds_and_clock_and_passes_over_a_damaged_version(
    fit_in_process, synthetic, quick_settings, tmp_path, monkeypatch, caplog
):
    items = pl.read_csv(synthetic.items, infer_schema=False)
    vectors = write_values(np.random.default_rng(0).normal(size=(items.height, 8)))
    items.with_columns(vectors, margin=pl.int_range(pl.len())).write_csv(tmp_path / "items.csv")
    private = pl.read_csv(synthetic.profiles).drop("user_id").columns[0]
    features = {"kinds": {"margin": "ignore", private: "ignore"}}
    settings = quick_settings(**SMALL, features=features)
    cloud = fit_in_process(settings, items=tmp_path / "items.csv").cloud
    old = open_recaller(cloud).model
    monkeypatch.setattr(retraining, "stored_bundle", lambda *_: None)

    with Site(cloud, "") as site:
        http = site.replica()
        slate = http.recall("new", k=500)
        unset = [{"event_id": i, "item_id": i, "time": 5} for i in ids(slate)]
        http.feedback("new", slate, interactions=unset).raise_for_status()
        http.operator.erase("a stranger")
        assert http.operator.release().live != "v1"
        http.feedback("new", slate, report=REPORT, model_version="v1").raise_for_status()
        (cloud.models / "v1.json").write_bytes(b"")

        def train(training, progress):
            http.operator.erase("a stranger")  # whom it does not learn from
            InProcess().train(training, progress)

        version = retraining.retrain(http.operator, train, quick_settings(**SMALL), 0, silent)

    new = open_recaller(cloud, version).model
    assert new.shared.space.kinds["margin"] == "ignore"
    assert new.description.profile_space.kinds[private] == "ignore"
    assert new.shared.space.views.aligned == 8
    assert (new.pool.packed == old.pool.packed).all()
    assert new.description.clock.start == old.description.clock.start > 5
    assert "leaving out the 1 reports to v1" in caplog.text


def test_a_failed_retraining_publishes_nothing_and_leaves_no_copies(site, quick_settings):
    def train(*_):
        raise MemoryError

    before = version_names(site.cloud)
    with pytest.raises(MemoryError):
        retraining.retrain(site.replica().operator, train, quick_settings(), 0, silent)
    assert version_names(site.cloud) == before
    assert not site.cloud.retraining.root.exists()


@pytest.mark.parametrize(
    ("clock", "times", "positions"),
    [
        ("time", [5.0, 6.0, 7.0], 3 * [None]),
        ("order", 3 * [None], [4, 5, 0]),
        ("none", *2 * [3 * [None]]),
    ],
)
def test_new_events_continue_the_logs_kind_of_clock(pristine, clock, times, positions):
    schema = pristine.events(0).read_table().schema
    old = pl.DataFrame([{"user_id": "a", "item_id": "old", "position": 3}], schema)
    newer = pl.DataFrame({"user_id": list("aab"), "item_id": list("xyz"), "time": [5.0, 6.0, 7.0]})
    added = gathering._continued(old, newer, clock)[1:]
    assert added["item_id", "time", "position"].rows() == list(
        zip("xyz", times, positions, strict=True)
    )


def test_the_commands_retrain_and_operate_a_running_endpoint(
    sqlite_site, quick_settings, ray_cluster, tmp_path, capsys
):
    http, run = sqlite_site.replica(), sqlite_site.cloud.root.parent.path
    fitted, config = newest_version(sqlite_site.cloud), tmp_path / "settings.json"
    config.write_text(quick_settings(**SMALL).model_dump_json())

    def decocdr(*arguments):
        main(arguments)
        return capsys.readouterr().out

    new = decocdr("retrain", run, "--promote", f"--config={config}").split()[-1]
    eventually(lambda: http.recall("new").model_version == new)
    assert len((sqlite_site.cloud.models / "bundles").children()) == 2
    assert f"{new} retrained live" in " ".join(decocdr("versions", run).split())
    assert f"{fitted} fit live" in " ".join(decocdr("versions", run, "--rollback").split())
    eventually(lambda: http.recall("new").model_version == fitted)
    with pytest.raises(SystemExit, match="no version 'latest'"):
        decocdr("versions", run, "--promote", "latest")

    assert decocdr("keys", run, "--rotate", "--retire").split()[4::5] == ["signs", "retired"]
    eventually(lambda: http.get("/v1/versions").status_code == 401)
    assert http.get("/v1/versions", headers=bearer(mint_token(sqlite_site.cloud, None))).is_success
