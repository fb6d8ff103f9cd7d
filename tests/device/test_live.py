"""The real client against the real endpoint."""

import json
import os
import shutil
import subprocess
import tomllib
import venv
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from decocdr_ray.api.fleet import play_fleet
from decocdr_ray.api.run import Run
from decocdr_ray.cli.main import main
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.device.client import Device, Endpoint
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.audit.exposure import measure_exposure
from decocdr_ray.layout import RunFolder
from decocdr_ray.serving.settings import ServingSettings
from decocdr_ray.storage import Location

from ..serving.harness import Site, eventually, ids
from .test_client import simulated

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def live(fitted_run, tmp_path_factory):
    path = shutil.copytree(fitted_run.root.path, tmp_path_factory.mktemp("live") / "run")
    cloud = RunFolder(Location.of(path)).cloud
    with Site(cloud, "") as site:
        http = site.replica()
        eventually(lambda: http.get("/v1/device-model/v1").is_success, seconds=300)
        yield SimpleNamespace(url=str(http.base_url), run=Run(path), cloud=cloud, http=http)


@pytest.fixture
def client_python(tmp_path):
    """An environment with the client's files and the packages that it declares, and no other."""
    project = tomllib.loads((ROOT / "client/pyproject.toml").read_text())
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    files = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    links = {site / place: ROOT / "client" / source for source, place in files.items()}
    wanted = list(project["project"]["dependencies"])
    for requirement in map(Requirement, wanted):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            package = metadata.distribution(requirement.name)
            wanted += package.requires or []
            tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
            links |= {site / top: package.locate_file(top) for top in tops}
    for link, source in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)
    return [tmp_path / "venv/bin/python", "-I", "-B"]


def test_the_example_runs_on_the_client_alone_and_matches_torch(
    live, world, client_python, tmp_path
):
    for absent in ("torch", "ray", "pyarrow"):
        tried = subprocess.run([*client_python, "-c", f"import {absent}"], capture_output=True)
        assert b"ModuleNotFoundError" in tried.stderr
    user = world.events.filter(domain=world.target)["user_id"].max()
    events = [
        ["target" if event.domain == world.target else event.domain, *event[1:4]]
        for event in world.events_of(user)
    ]
    (tmp_path / "events.json").write_text(json.dumps(events))
    *lines, last = subprocess.check_output(
        [*client_python, ROOT / "examples/device.py", live.url, user, "--events=events.json"],
        cwd=tmp_path,
        env=os.environ | {"DECOCDR_TOKEN": live.run.token(user)},
        encoding="utf-8",
    ).splitlines()
    expected, _ = simulated(world, user, world.events)
    best = sorted(expected, key=expected.get, reverse=True)[:10]
    found = {line.split()[0]: float(line.split()[1]) for line in lines}
    assert found == pytest.approx({item: expected[item] for item in best}, abs=1e-4)
    assert last == "reported with ε = 4 left"


def test_clicks_and_reports_reach_the_next_slate(live, world, tmp_path):
    endpoint = Endpoint(live.url, "newcomer", lambda: live.run.token("newcomer"), timeout=60)
    with Device(tmp_path / "state.db", endpoint) as device:
        device.record_all(world.events_of(world.user))
        first = device.recommend()
        device.click(first[0].item_id)
        assert device.report() and not device.queued
        second = device.recommend()
    assert first[0].item_id not in {item.item_id for item in second}
    held = live.http.export("newcomer")
    assert (len(held["reports"]), len(held["interactions"])) == (1, 1)


def test_a_slate_of_100_is_small_on_the_wire(live):
    reply = live.http.post("/v1/recall", json={"user_id": "u", "k": 100})
    assert len(reply.json()["items"]) == 100
    assert reply.num_bytes_downloaded < 32_000


def test_the_audit_s_collector_gets_as_much_from_the_real_endpoint(live):
    exposure = measure_exposure(Provider.open(live.cloud), ServingSettings())
    collected = set()
    for _ in range(exposure.slates):
        slate = live.http.recall("collector", k=exposure.k)
        assert live.http.feedback("collector", slate, ids(slate)).is_success
        collected.update(ids(slate))
    assert exposure.by_repeating == 500 < len(collected) == exposure.collected == exposure.pool


def test_the_fleet_plays_through_real_clients_and_keeps_their_budgets(
    live, world, ray_cluster, capsys
):
    tally = play_fleet(live.run.path, url=live.url, devices=6, rounds=1, timeout=60)
    assert tally.counts == {"devices": 6, "slates": 6, "reports": 6}
    for (user,), own in tally.lists.group_by("user_id"):
        expected, _ = simulated(world, user, world.events)
        assert own["score"].to_list() == pytest.approx(
            sorted(expected.values(), reverse=True)[:10], abs=1e-4
        )

    main(["fleet", live.run.path, f"--url={live.url}", "--devices=6", "--rounds=3", "--timeout=60"])
    assert "6 devices fetched 18 slates and made 6 reports" in capsys.readouterr().out
    for user in tally.lists["user_id"].unique():
        assert len(live.http.export(user)["reports"]) == 2


def test_a_fleet_says_when_the_endpoint_fails(live, provider, tmp_path):
    arguments = ["fleet", live.run.path, f"--url={provider.url}", f"--states={tmp_path}"]
    provider.interfere = lambda _: (503, {}, b"")
    with pytest.raises(DecocdrError, match="can't be reached"):
        play_fleet(live.run.path, url=provider.url, states=tmp_path, retries=1)
    assert len(provider.requests) == 2

    provider.interfere = lambda path: (503, {}, b"") if "feedback" in path else None
    with pytest.raises(SystemExit, match=r"0 rounds were played offline.* 2 reports are still"):
        main([*arguments, "--devices=1", "--retries=0"])
