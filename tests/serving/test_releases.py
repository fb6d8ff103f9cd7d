"""Versions, experiments, and devices that lag behind."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch

from decocdr_ray.bundle import Bundle
from decocdr_ray.cloud.provider import read_device_model
from decocdr_ray.cloud.versions import VersionFiles, newest_version, publish
from decocdr_ray.serving import bundles
from decocdr_ray.serving.experiments import results_of
from decocdr_ray.serving.store.exposures import Sums
from decocdr_ray.serving.store.releases import Experiment

from .harness import eventually, ids


def serves(http, version):
    return lambda: http.recall("new", k=1).model_version == version


def damage(cloud, version, name):
    digest = VersionFiles(cloud, version).digests[name]
    (file,) = Path(cloud.models.path).glob(f"files/{digest[:16]}-*")
    file.write_bytes(file.read_bytes()[:-1])


def test_publish_promote_and_roll_back_reach_every_replica(site, other_run):
    first, second = site.replica(), site.replica()
    fitted = newest_version(site.cloud)
    assert first.post("/v1/versions/rollback").status_code == 409
    shutil.copytree(other_run.cloud.root.path, f"{site.cloud.incoming}/next/cloud")
    new = first.ask("POST /v1/versions", {"name": "next"})["version"]
    assert second.ask("GET /v1/versions")["origins"][new] == "imported"
    assert serves(first, fitted)()
    assert newest_version(site.cloud) == fitted  # the simulated devices stay with their model

    assert first.promote(new) == first.promote(new)  # a retry changes nothing
    assert serves(first, new)()
    eventually(serves(second, new))
    third = site.replica()
    assert serves(third, new)()
    assert third.ask("POST /v1/versions/rollback")["live"] == fitted
    eventually(serves(first, fitted))
    assert first.post("/v1/versions/promote", json={"version": "v99"}).status_code == 404
    assert first.post("/v1/versions", json={"name": "../.."}).status_code == 422


def test_a_damaged_model_is_refused_while_the_old_one_serves(sqlite_site, other_run):
    http, cloud = sqlite_site.replica(), sqlite_site.cloud
    fitted = newest_version(cloud)
    cut = http.operator.publish(other_run.cloud)
    damage(cloud, cut, "vectors.safetensors")
    weights = safetensors.torch.load(VersionFiles(cloud, fitted)["first-step.safetensors"])
    nans = safetensors.torch.save({name: own * torch.nan for name, own in weights.items()})
    broken = {
        cut: "missing or damaged",
        publish(cloud, {"first-step.safetensors": nans}, fitted, "imported"): "refused",
        publish(cloud, {"index.faiss": b"no index"}, fitted, "imported"): "refused",
    }
    for version, cause in broken.items():
        for reply in (
            http.post("/v1/versions/promote", json={"version": version}),
            http.post("/v1/experiment", json={"challenger": version}),
        ):
            assert reply.status_code == 409
            assert cause in reply.json()["error"]
    assert http.ask("GET /v1/versions")["live"] == fitted
    assert serves(http, fitted)()


def test_a_version_damaged_after_its_promotion_leaves_the_one_before(sqlite_site, other_run):
    http, cloud = sqlite_site.replica(), sqlite_site.cloud
    fitted, new = newest_version(cloud), http.operator.publish(other_run.cloud)
    http.promote(new)
    damage(cloud, new, "index.faiss")
    http = sqlite_site.restart()
    assert serves(http, fitted)()
    assert http.ask("GET /readyz") == {"live": fitted, "loaded": [fitted], "refused": [new]}


def test_the_device_model_is_made_once_and_has_an_etag(sqlite_site, monkeypatch):
    made, bundle = [], next(Path(sqlite_site.cloud.models.path).glob("bundles/*"))
    content = bundle.read_bytes()[32:]
    bundle.write_bytes(bundle.read_bytes()[:-1])  # damaged, so it is made again
    monkeypatch.setattr(bundles, "_make", lambda _: made.append(1) or content)
    first, second = sqlite_site.replica(), sqlite_site.replica()

    reply = first.get("/v1/device-model/v1")
    assert Bundle.from_bytes(reply.content).manifest.answers == 25
    assert second.get("/v1/device-model/v1").content == reply.content
    assert len(made) == 1
    held = {"If-None-Match": f'"x", W/{reply.headers["ETag"]}'}
    unchanged = second.get("/v1/device-model/v2", headers=held)  # only subnetwork B differs
    assert (unchanged.status_code, unchanged.content) == (304, b"")
    assert first.get("/v1/device-model/v1", headers={"If-None-Match": '"x"'}).status_code == 200
    assert first.get("/v1/device-model/v99").status_code == 404


def test_an_older_device_model_reads_the_new_versions_slates(sqlite_site, other_run, user):
    http, cloud = sqlite_site.replica(), sqlite_site.cloud
    old, new = newest_version(cloud), http.operator.publish(other_run.cloud)
    http.put_items({"item_id": "added", "attributes": {"category": "x"}})
    held = read_device_model(cloud, old)
    http.promote(new)
    current, lagging = http.recall(user), http.recall(user, model_version=old)
    assert (lagging.model_version, lagging.features_version) == (new, old)
    assert ids(lagging) == ids(current)
    assert len(lagging.items[0].features) != len(current.items[0].features)

    def unpacked(slate, model):
        return np.frombuffer(b"".join(item.features for item in slate.items), model.feature_layout)

    features = unpacked(lagging, held)
    attributes = pl.DataFrame({"item_id": ids(lagging)}).join(
        other_run.cloud.items.read_table(), on="item_id", how="left", maintain_order="left"
    )
    assert (features["content"] == held.space.encode(attributes)).all()
    live = unpacked(current, read_device_model(cloud, new))
    assert (features["raw_score"] == live["raw_score"]).all()
    assert http.recall(user, model_version="v99").features_version == new
    nothing = [{"attribute": "category", "any_of": []}]
    assert http.recall(user, model_version=old, filters=nothing).items == []


def test_a_report_keeps_its_meaning_under_other_regions(sqlite_site, other_run):
    http, cloud = sqlite_site.replica(), sqlite_site.cloud
    old, items = newest_version(cloud), cloud.items.read_table()
    held = read_device_model(cloud, old)
    content = held.space.views.unpack(held.space.encode(items))
    located = held.regions.answer(content[:, None], torch.ones(len(content), 1))[:, 0].numpy()
    http.promote(http.operator.publish(other_run.cloud))

    before = after = 0
    for answer in np.argsort(-np.bincount(located))[:8].tolist():
        inside, user = set(items.filter(located == answer)["item_id"]), f"new {answer}"
        slate = http.recall(user, k=30, model_version=old)
        report = {"question": 0, "answer": answer, "epsilon": 8}
        http.feedback(user, slate, report=report).raise_for_status()
        assert http.export(user)["reports"][0]["model_version"] == old
        before += len(inside & set(ids(slate)))
        after += len(inside & set(ids(http.recall(user, k=30))))
    assert after > 2 * before


def test_an_experiment_splits_users_stably_and_counts_each_arm(site):
    first, second = site.replica(), site.replica()
    live = newest_version(site.cloud)
    first.ask("POST /v1/experiment", {"challenger": "v1", "share": 0.3})
    assert first.post("/v1/experiment", json={"challenger": "v2"}).status_code == 409
    eventually(lambda: len(second.ask("GET /readyz")["loaded"]) == 2)
    users, conversions = {live: 0, "v1": 0}, {live: 0, "v1": 0}
    for number in range(80):
        slate, again = (http.recall(f"u{number}", k=2) for http in (first, second))
        assert slate.model_version == again.model_version
        users[slate.model_version] += 1
        if slate.model_version == "v1" or number % 4 == 0:
            first.feedback(f"u{number}", slate, ids(slate)).raise_for_status()
            conversions[slate.model_version] += 1
    assert 12 < users["v1"] < 36

    second.ask("GET /v1/experiment")  # writes its counts
    results = first.ask("DELETE /v1/experiment")
    for arm in (results["control"], results["challenger"]):
        version = arm["version"]
        counted = arm["users"], arm["slates"], arm["conversions"]
        assert counted == (users[version], 2 * users[version], conversions[version])
    assert results["lift"] == pytest.approx(users[live] / conversions[live] - 1)
    assert 0 < results["lift_interval"][0] < results["lift"] < results["lift_interval"][1]
    assert {first.recall(f"u{number}", k=1).model_version for number in range(20)} == {live}
    assert first.ask("GET /v1/experiment", id=1) == results
    assert first.get("/v1/experiment?id=2").status_code == 404


def test_the_lifts_interval_covers_the_truth_though_users_differ():
    rng = np.random.default_rng(0)

    def arm(rate):
        slates = rng.geometric(0.1, 500)
        taken = rng.binomial(slates, rng.beta(1, 1 / rate - 1, 500))
        squares = slates @ slates, taken @ taken, slates @ taken
        return Sums(500, slates.sum(), taken.sum(), *squares)

    experiment = Experiment(1, "v1", "v2", 0.5, 0)
    intervals = [results_of(experiment, arm(0.1), arm(0.12)).lift_interval for _ in range(1000)]
    assert 0.93 < np.mean([low < 0.2 < high for low, high in intervals]) < 0.97
    empty = results_of(experiment, Sums(), Sums(3, 5, 0, 9, 0, 0))
    assert (empty.lift, empty.lift_interval, empty.challenger.rate) == (None, None, 0)
