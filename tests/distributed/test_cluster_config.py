"""cluster.yaml and the jobs, without a cloud."""

import runpy
import sys
from pathlib import Path

import pytest
import ray
import yaml
from jsonschema import ValidationError
from ray.autoscaler._private.util import validate_config

from decocdr_ray.api import fitting
from decocdr_ray.distributed.fleet import fleet_size
from decocdr_ray.distributed.resources import cpu_share
from decocdr_ray.journal import STAGE_KINDS, Paused

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def config():
    # `ray up` fills this key in before it validates.
    return {"cluster_synced_files": []} | yaml.safe_load((PROJECT / "cluster.yaml").read_text())


def test_the_cluster_passes_rays_schema_and_a_misspelt_one_does_not(config):
    validate_config(config)
    config["available_node_types"]["cpu"]["max_worker"] = 1
    with pytest.raises(ValidationError):
        validate_config(config)


def test_every_node_runs_the_ray_that_is_tested(config):
    gpu = config["available_node_types"]["gpu"]
    for image in (config["docker"]["image"], gpu["docker"]["worker_image"]):
        assert f":{ray.__version__}-" in image


@pytest.mark.parametrize("cpus", [0, 8])
def test_jobs_ask_that_cluster_to_grow(config, cpus, monkeypatch):
    resources = config["available_node_types"]["head"]["resources"] | {"CPU": cpus}
    monkeypatch.setattr(ray, "cluster_resources", lambda: resources)
    assert (cpu_share(32), fleet_size(None, 16)) == (1, 16)


@pytest.mark.parametrize(
    ("job", "stage"),
    [*zip(["shard", "first_step", "devices", "second_step"], STAGE_KINDS, strict=True)],
)
def test_each_stage_has_a_job(job, stage, monkeypatch, capsys):
    def fit(*_, until, **__):
        pause = Paused(until)
        pause.add_note("kept")
        raise pause

    monkeypatch.setattr(fitting, "fit", fit)
    monkeypatch.setattr(sys, "argv", [job, "--events=e.csv", "--target=shop", "--out=run"])
    runpy.run_path(str(PROJECT / "jobs" / f"{job}.py"))
    assert capsys.readouterr().out == f"{stage}\nkept\n"
