"""What is checked before Ray starts, and the files in serve_configs/."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ray._common.utils import import_attr
from ray.serve.schema import ServeDeploySchema

from decocdr_ray.errors import DecocdrError
from decocdr_ray.serving import server
from decocdr_ray.serving.app import SERVE_VARIABLES, build

CONFIGS = Path(__file__).parents[2] / "serve_configs"


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "ray_session", lambda *_, **__: pytest.fail("Ray was started"))

    def message(run, **options):
        with (
            pytest.raises(DecocdrError) as caught,
            server.serve(str(run), log=tmp_path / "log", **options),
        ):
            pass
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message


def test_a_folder_that_is_no_run_is_refused(refusal, tmp_path):
    assert f"{tmp_path} is not a run" in refusal(tmp_path)


def test_a_run_without_a_model_is_refused(refusal, keyed):
    assert "model" in refusal(keyed.root.parent).replace(keyed.root.path, "")


def test_a_run_without_a_key_is_refused(refusal, cloud, tmp_path):
    shutil.copytree(cloud.models.path, tmp_path / "cloud" / cloud.models.name)
    assert "no signing key" in refusal(tmp_path)


def test_a_port_that_cannot_be_had_is_refused(refusal, cloud):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in refusal(cloud.root.parent, port=port)
    assert "no such port" in refusal(cloud.root.parent, port=70000)


def test_listing_versions_or_keys_loads_no_torch():
    check = "import sys, decocdr_ray.serving.operating; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_builder_names_what_is_wrong_with_its_arguments(monkeypatch):
    monkeypatch.delenv("DECOCDR_RUN", raising=False)
    with pytest.raises(DecocdrError, match="DECOCDR_RUN"):
        build({})
    with pytest.raises(DecocdrError, match="rum: Extra inputs"):
        build({"rum": "somewhere"})
    with pytest.raises(DecocdrError, match="DECOCDR_DATABASE_URL"):
        build({"database": "postgresql://me:secret@host/name"})


@pytest.mark.parametrize(("name", "host"), [("local", "127.0.0.1"), ("production", "0.0.0.0")])
def test_a_config_builds_the_tuned_application(name, host, cloud, monkeypatch):
    config = ServeDeploySchema(**yaml.safe_load((CONFIGS / f"{name}.yaml").read_text()))
    assert (config.http_options.host, config.http_options.request_timeout_s) == (host, None)
    assert config.controller_options.runtime_env["env_vars"].items() >= SERVE_VARIABLES.items()

    monkeypatch.setenv("DECOCDR_RUN", cloud.root.parent.path)
    (application,) = config.applications
    built = import_attr(application.import_path)(application.args)
    assert {override.name for override in application.deployments} <= {built._bound_deployment.name}
