"""Aligned vectors inside `fit`, on a synthetic log with planted pairs and no attributes."""

import json
import shutil
from base64 import b64decode

import numpy as np
import polars as pl
import pytest

from decocdr_ray import Run
from decocdr_ray.aligned_stages import AlignedStages
from decocdr_ray.backend import InProcess
from decocdr_ray.cli.display import describe_run
from decocdr_ray.cli.main import main
from decocdr_ray.cloud.provider import read_device_model
from decocdr_ray.cloud.training import questions
from decocdr_ray.cloud.versions import FIRST_VERSION, VersionFiles
from decocdr_ray.data.logs import Logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.journal import Journal
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location

EPOCHS = 5
IN_TARGET = pl.col("domain") == "shop"


@pytest.fixture(scope="module")
def settings(quick_settings):
    return lambda **features: quick_settings(
        features=features,
        alignment={"dims": 16, "epochs": EPOCHS},
        retrieval={"epochs": 1},
        ranking={"cuts": 2, "episodes": 600, "steps": 30},
        device={"meta_steps": 10},
        feedback={"steps": 20, "rounds": 1},
    )


@pytest.fixture(scope="module")
def fit(fit_in_process, settings, tmp_path_factory):
    def fit(events, **features):
        file = tmp_path_factory.mktemp("planted") / "events.csv"
        events.write_csv(file)
        return fit_in_process(settings(**features), events=file, items=None, profiles=None)

    return fit


@pytest.fixture(scope="module")
def aligned(fit, planted):
    return fit(planted.events)


@pytest.fixture
def stages(settings, tmp_path):
    """Shards a log. What it returns runs both stages of alignment, and no training."""

    def shard(events, items=None, **features):
        run = RunFolder(Location.of(tmp_path / "run"))
        events.write_csv(tmp_path / "e.csv")
        if items is not None:
            items.write_csv(tmp_path / "i.csv")
        described = [] if items is None else [str(tmp_path / "i.csv")]
        data = InProcess().shard(Logs([str(tmp_path / "e.csv")], described, [], "shop"), run)

        def align():
            both = AlignedStages(InProcess(), run, "shop", settings(**features), 0)
            both.lead(Journal(run.cloud, silent), data)
            both.follow(Journal(run.cloud, silent), data)
            return both.providers, run.cloud.items.read_table(), run.devices.items.read_table()

        return align

    return shard


def test_the_device_beats_raw_with_aligned_vectors_and_not_without(aligned, fit, planted):
    users = planted.truth["user_id"].unique().sort()[:400]
    truth = planted.truth.filter(pl.col("user_id").is_in(users.implode()))
    (raw, cloud, device), (plain_raw, _, plain_device) = (
        [Run(run.root.path).recommend(users, stage=stage) for stage in ("raw", "cloud", "device")]
        for run in (aligned, fit(planted.events, align=False))
    )
    assert raw.equals(plain_raw)
    assert plain_device["item_id"].equals(raw["item_id"])
    raw, cloud, device = (
        per_user_metrics(lists, truth, at=10)["ndcg"].mean() for lists in (raw, cloud, device)
    )
    assert device > 1.1 * raw
    assert device > cloud
    assert "pairs with the target" in describe_run(Run(aligned.root.path))


def test_followers_that_cannot_be_tied_are_explained_and_change_nothing_on_the_cloud(
    aligned, fit, planted
):
    moved = pl.col("timestamp") + pl.when(domain="news").then(10**8)  # and places is undated
    events = planted.events.with_columns(
        timestamp=pl.when(IN_TARGET).then("timestamp").otherwise(moved)
    )
    other = fit(events)

    told = describe_run(Run(other.root.path))
    assert "news: no vectors (the two timelines cover different periods)" in told
    assert "places: no vectors (has no timestamps" in told
    assert "no local domain has a pair" in told
    assert dict(VersionFiles(other.cloud, FIRST_VERSION)) == dict(
        VersionFiles(aligned.cloud, FIRST_VERSION)
    )
    for name in ("items", "anchor_timeline", "anchor_vectors"):
        ours, theirs = (getattr(run.cloud, name).read_bytes() for run in (aligned, other))
        assert ours == theirs


def test_a_real_follower_gets_from_the_run_s_files_what_the_simulated_one_published(
    aligned, planted, tmp_path, monkeypatch
):
    shutil.copytree(aligned.cloud.anchor_vectors.parent.path, tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    planted.events.filter(domain="news").write_csv("own.csv")
    for line in (
        "timeline --events own.csv --domain news --out news.csv",
        "mine --anchor shop/timeline.parquet --follower news.csv --out pairs.csv",
        "follow --events own.csv --domain news --pairs pairs.csv --out own.parquet "
        f"--anchor-vectors shop/vectors.parquet --epochs {EPOCHS}",
        "attributes --vectors own.parquet --out items.csv",
    ):
        main(line.split())
    simulated = aligned.devices.items.read_table().filter(domain="news")
    assert simulated.height > 200
    assert pl.read_csv("items.csv").equals(simulated["domain", "item_id", "aligned_vector"])


def test_the_exported_graphs_read_aligned_vectors(aligned, tmp_path):
    main(["export", aligned.root.path, f"--out={tmp_path}"])  # checks the graphs against torch
    views = json.loads((tmp_path / "manifest.json").read_bytes())["space"]["views"]
    case = json.loads((tmp_path / "worked-case.json").read_bytes())
    assert views["aligned"] == 16
    for event in case["events"]:
        assert b64decode(event["packed"])[-16:] == b64decode(
            event["attributes"]["aligned_vector"][3:]
        )
    assert np.abs(case["new_state"]).max() > 0.01


def test_the_stages_can_be_begun_again(stages, planted):
    align = stages(planted.events.filter(pl.col("domain") != "places").head(30_000))
    first, again = align(), align()
    assert first[0]["news"].pairs > 0
    assert first[0] == again[0]
    assert first[1].equals(again[1])
    assert first[2].equals(again[2])


@pytest.mark.parametrize(
    ("column", "features", "trained"),
    [
        ("title", {}, False),
        ("title", {"kinds": {"title": "ignore"}}, True),
        ("title", {"align": True}, True),
        ("aligned_vector", {"align": True}, False),
    ],
)
def test_attributes_and_settings_decide_whether_vectors_are_trained(
    stages, planted, column, features, trained
):
    events = planted.events.filter(IN_TARGET).head(2000)
    items = events.select("item_id", "domain", **{column: pl.lit("v1:AAE=")}).unique()
    providers, catalogue, _ = stages(events, items, **features)()
    assert bool(providers) == trained
    assert catalogue[column].unique().to_list() == ["v1:AAE="]
    assert catalogue.width == 2 + trained


@pytest.mark.parametrize(
    ("timestamp", "reason"),
    [(pl.lit(None), "no timestamps"), (pl.col("timestamp") // 86_400 * 86_400, "whole days only")],
)
def test_a_target_without_times_of_day_is_an_error_only_if_alignment_was_asked_for(
    stages, planted, timestamp, reason
):
    events = planted.events.head(2000).with_columns(timestamp=timestamp)
    providers, catalogue, _ = stages(events)()
    assert reason in providers["shop"].none_because
    assert catalogue.columns == ["item_id"]
    with pytest.raises(DecocdrError, match=reason):
        stages(events, align=True)()


def test_reports_are_about_the_aligned_vectors_even_if_no_view_predicts_anything(
    fit, planted, monkeypatch
):
    monkeypatch.setattr(questions, "_gain", lambda *_: np.zeros(1))
    run = fit(planted.events.filter(IN_TARGET).head(3000))
    assert read_device_model(run.cloud, FIRST_VERSION).regions.view == "aligned"
