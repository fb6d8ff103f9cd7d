"""The pipeline as jobs on three nodes that share nothing but S3, while its parts are killed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import polars as pl
import pytest
import yaml

from decocdr_ray import DecocdrError, Run
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.users import read_simulated_reports
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.device.state import read_states
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.protocol import RecallRequest
from decocdr_ray.simulation import Simulator
from decocdr_ray.storage import Location

LOGS, RUN = "s3://decocdr/logs", "s3://decocdr/runs/first"
HEAD, NODES = 0, (1, 2)


def refusal(call):
    with pytest.raises(DecocdrError) as caught:
        call()
    return str(caught.value)


@pytest.fixture(scope="module")
def story(cluster, s3, synthetic, quick_settings, tmp_path_factory):
    """What could be seen of one run. Each death comes between a write and its answer."""
    seen = SimpleNamespace(killed={})
    # On a busy machine the workers wait for each other at every step, so there are few.
    settings = quick_settings(
        cluster={"workers": 2},
        retrieval={"epochs": 2},
        ranking={"steps": 60},
        device={"meta_steps": 10},
        feedback={"steps": 20},
    )
    arguments = [f"--target={synthetic.target}", f"--out={RUN}", f"--config={LOGS}/settings.yaml"]
    Location.of(f"{LOGS}/settings.yaml").write_bytes(yaml.safe_dump(settings.model_dump()).encode())
    for name in ("events", "items", "profiles", "users"):
        Location.of(f"{LOGS}/{name}.csv").write_bytes(getattr(synthetic, name).read_bytes())
        arguments += [f"--{name}={LOGS}/{name}.csv"] if name != "users" else []

    def count(title):
        return [len(cluster.processes(node, title)) for node in (HEAD, *NODES)]

    def kill_worker():
        seen.workers = count("ray::RayTrainWorker")
        seen.killed["worker"] = cluster.kill(NODES[0], "ray::RayTrainWorker")

    def kill_at_work(name, title):
        """On a node whose actor is in the middle of a shard."""
        seen.actors = getattr(seen, "actors", count("ray::DeviceActor"))
        seen.killed[name] = cluster.kill(count("ray::DeviceActor.run").index(1), title)

    seen.shard = cluster.submit("jobs/shard.py", *arguments)
    assert seen.shard.returncode == 0, seen.shard.stdout
    seen.paused = refusal(lambda: Run(RUN).summary)

    s3.after_writing(r"episodes/worker-0", kill_worker)
    s3.after_writing(r"states/shard-05", lambda: kill_at_work("actor", "ray::DeviceActor"))
    s3.after_writing(r"shard-05/round-2", lambda: kill_at_work("node", ""))
    s3.after_writing(r"/first/cloud/models/v3", lambda: cluster.kill(HEAD, "jobs/fit.py"))
    seen.first = cluster.submit("jobs/fit.py", *arguments)
    assert not s3.waiting, seen.first.stdout
    seen.half_copied = [refusal(lambda: Run(RUN).summary), refusal(Run(RUN).admin_token)]

    seen.second = cluster.submit("jobs/fit.py", *arguments)
    assert seen.second.returncode == 0, seen.second.stdout
    folder, seen.settings = tmp_path_factory.mktemp("downloaded"), settings
    remote = Location.of(RUN)
    for file in remote.files():
        Location.of(f"{folder}{file.path.removeprefix(remote.path)}").write_bytes(file.read_bytes())
    seen.run = RunFolder(Location.of(folder))
    return seen


def test_an_evaluation_runs_as_a_job(cluster, quick_settings, tmp_path):
    """It comes first, while no node has been killed. Its folder must be a shared mount."""
    logs = write_synthetic_logs(tmp_path, users=120, items=150)
    settings = quick_settings(
        retrieval={"epochs": 1},
        ranking={"cuts": 2, "episodes": 200, "steps": 5},
        device={"meta_steps": 2},
        feedback={"rounds": 1, "steps": 3},
    )
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings.model_dump()))
    arguments = [f"--{name}={getattr(logs, name)}" for name in ("events", "items", "target")]
    arguments += [f"--config={tmp_path}/settings.yaml", f"--out={tmp_path}/out"]
    job = cluster.submit("jobs/evaluate.py", *arguments, "--trials=1", "--experiments")
    assert job.returncode == 0, job.stdout
    assert sorted(os.listdir(tmp_path / "out")) == ["metrics.json", "report.html"]
    found = json.loads((tmp_path / "out/metrics.json").read_text())
    assert {"raw", "device", "popularity"} <= set(found["methods"])


def test_workers_and_actors_run_on_both_nodes(story, cluster):
    assert story.workers == story.actors == [0, 1, 1]
    if not cluster.has_own_disks:
        pytest.skip("this system has no mount namespaces, so the nodes shared their disk")


def test_the_run_outlives_a_worker_an_actor_and_a_node(story):
    assert story.killed["worker"] == story.killed["actor"] == 1 < story.killed["node"]
    log = story.run.log.read_bytes().decode()
    assert log.count("Training begins again") == 2  # for the worker, and for the node
    assert log.count("An actor is replaced") >= 2
    assert Run(RUN).summary.model_version == "v3"


def test_no_device_is_lost_counted_twice_or_charged_twice(story, synthetic):
    users = pl.read_csv(synthetic.events)["user_id"].unique().sort().to_list()
    assert [played.reports for played in Run(RUN).summary.rounds] == [len(users)] * 2
    reports = read_simulated_reports(story.run.cloud, range(SHARDS))
    assert reports.select("user_id", "question").sort(pl.all()).rows() == [
        (user, question) for user in users for question in (0, 1)
    ]
    shards = [read_states(story.run.devices.states(shard)) for shard in range(SHARDS)]
    costs = {u: [cost for _, cost in s.ledger.charges] for own in shards for u, s in own.items()}
    assert costs == {user: [4, 4] for user in users}

    # Undisturbed, the shard in which the actor and the node died sends the very same reports.
    disturbed = read_simulated_reports(story.run.cloud, [5])
    story.run.devices.states(5).delete()
    story.run.cloud.simulated_reports(5).delete()
    for number in (1, 2):
        Simulator(story.run, synthetic.target).play(5, number, story.settings.privacy)
    assert read_simulated_reports(story.run.cloud, [5]).equals(disturbed)


def test_a_later_job_goes_on_where_one_paused_or_died(story):
    assert "Paused before: Training the first step" in story.shard.stdout
    assert "Sharding the logs: done earlier" in story.first.stdout
    assert story.first.returncode != 0
    assert story.second.stdout.count("done earlier") == 6
    assert "has not finished" in story.paused and "has not finished" in story.half_copied[0]
    assert "signing key" in story.half_copied[1]
    assert [folder.name for folder in Location.of(RUN).parent.children()] == ["first"]
    assert not [file for file in Location.of(RUN).files() if "/." in file.path]


def test_two_workers_give_lists_as_good_as_one_does(story, cluster, synthetic, fit_in_process):
    out = "s3://decocdr/lists.csv"
    job = cluster.submit("jobs/recommend.py", RUN, f"--users={LOGS}/users.csv", f"--out={out}")
    assert job.returncode == 0, job.stdout
    lists, users = pl.read_csv(Location.of(out).read_bytes()), pl.read_csv(synthetic.users)
    runs = story.run, fit_in_process(story.settings)
    ours, theirs = (Run(run.root.path).recommend(users["user_id"]) for run in runs)
    assert lists.drop("score").equals(ours.drop("score"))
    truth = pl.read_csv(synthetic.truth, infer_schema=False)
    two, one = (per_user_metrics(rows, truth)["ndcg"].mean() for rows in (lists, theirs))
    assert two > 0.85 * one


def test_the_endpoint_serves_the_run_from_s3(story, tmp_path):
    serve = [Path(sys.executable).with_name("decocdr"), "serve", RUN, "--port=0", "--address=local"]
    environment = os.environ | {"DECOCDR_DATABASE_URL": f"sqlite:///{tmp_path}/store.sqlite"}
    with subprocess.Popen(serve, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            (url,) = re.findall(r"http://\S+/v1/recall", server.stdout.readline())
            token = {"Authorization": f"Bearer {Run(RUN).token('u')}"}
            slate = httpx.post(url, json={"user_id": "u"}, headers=token, timeout=60).json()
        finally:
            server.terminate()
    (expected,) = Provider.open(story.run.cloud).slates([RecallRequest("u")])
    assert [item["item_id"] for item in slate["items"]] == [item.item_id for item in expected.items]


def test_a_job_refuses_to_write_where_the_result_would_be_lost(cluster):
    job = cluster.submit("jobs/fit.py", f"--events={LOGS}/events.csv", "--target=shop", "--out=run")
    assert job.returncode != 0
    assert "use an absolute path" in job.stdout
