import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
import torch

from decocdr_ray.distributed.runtime import ray_session

PRELUDE = """
import json, os, signal, sys, time
from pathlib import Path
import ray  # first, as a user may do: Ray reads some variables on import
from decocdr_ray.distributed.runtime import ray_session
from decocdr_ray.errors import DecocdrError
log = Path("ray.log")
def tell(**facts): print(json.dumps(facts), flush=True)
"""


@contextmanager
def program(folder, source, **variables):
    """Run `source` as a user would, with none of Ray's variables set."""
    home = folder / "home"
    home.mkdir()
    # Should the dashboard's process ever start again, this file keeps it from the network.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
    with subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(source)],
        cwd=folder,
        env={**clean, "HOME": str(home), **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def told(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


@pytest.fixture(scope="module")
def private(tmp_path_factory, process_tree):
    """What could be seen of one private Ray, while it ran and afterwards."""
    folder = tmp_path_factory.mktemp("private")
    source = """
        import ray.data
        before = dict(os.environ), signal.getsignal(signal.SIGTERM)
        with ray_session(log=log):
            worker = ray.remote(lambda: print("from a worker") or (os.nice(0), os.environ["HOME"]))
            niceness, home = ray.get(worker.remote())
            ray.data.range(8).map_batches(lambda batch: batch).take_all()
            print("from the user", file=sys.stderr)
            token = Path(os.environ["RAY_AUTH_TOKEN_PATH"])
            tell(niceness=niceness, home=home, folder=str(token.parent))
            input()
        tell(restored=before == (dict(os.environ), signal.getsignal(signal.SIGTERM)))
        with ray_session(log=log):
            tell(again=ray.get(ray.remote(lambda: True).remote()))
    """
    with program(folder, source) as process:
        seen = SimpleNamespace(**told(process), log=folder / "ray.log", real_home=folder / "home")
        tree = process_tree(process.pid)
        seen.commands, seen.listeners = tree.commands(), tree.listeners()
        seen.mode = Path(seen.folder).stat().st_mode & 0o777
        stdout, seen.stderr = process.communicate("\n", timeout=90)
    assert process.returncode == 0, seen.stderr
    seen.afterwards = [json.loads(line) for line in stdout.splitlines()]
    seen.survivors = tree.survivors()
    return seen


def test_a_private_ray_listens_on_loopback_alone(private):
    assert any("gcs_server" in command for command, _, _ in private.listeners)
    assert [listener for listener in private.listeners if not listener[2]] == []


def test_no_process_that_asks_for_cloud_metadata_is_started(private):
    root = Path(ray.__path__[0])
    sources = {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*.py")}

    def callers(name):
        return {file for file, source in sources.items() if f"{name}(".encode() in source}

    # In Ray's source, only the dashboard's process and the autoscaler's reach those requests.
    library = "_common/usage/usage_lib.py"
    assert callers("get_cloud_from_metadata_requests") - {library} == {
        "autoscaler/_private/_azure/node_provider.py"
    }
    assert callers("get_cluster_config_to_report") - {library} == {
        "dashboard/modules/usage_stats/usage_stats_head.py"
    }

    assert any("raylet" in command for command in private.commands)
    for script in ("/dashboard.py", "/monitor.py"):
        assert [command for command in private.commands if script in command] == []


def test_rays_output_goes_to_the_log_and_the_users_to_the_terminal(private):
    assert private.stderr == "from the user\n"
    log = private.log.read_text()
    assert "from a worker" in log
    assert "Started a local Ray instance" in log
    assert "ray.data" in log


def test_workers_have_the_callers_home_and_priority(private):
    assert private.home == str(private.real_home)
    assert private.niceness == os.nice(0)


def test_other_users_cannot_enter_the_folder_with_the_token(private):
    assert private.mode == 0o700


def test_nothing_is_left_behind(private):
    assert private.afterwards[0] == {"restored": True}
    assert private.survivors == []
    assert not Path(private.folder).exists()
    assert not (private.real_home / ".ray").exists()


def test_a_process_can_start_a_second_private_ray(private):
    assert private.afterwards[1] == {"again": True}


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 128 + signal.SIGTERM)]
)
def test_a_signal_ends_every_process(tmp_path, process_tree, number, status):
    source = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        with ray_session(log=log):
            ray.get(ray.remote(lambda: None).remote())
            busy = ray.remote(lambda: time.sleep(600)).remote()
            tell(folder=str(Path(os.environ["RAY_AUTH_TOKEN_PATH"]).parent))
            ray.get(busy)
    """
    with program(tmp_path, source) as process:
        folder = Path(told(process)["folder"])
        tree = process_tree(process.pid)
        process.send_signal(number)
        assert process.wait(30) == status
    assert len(tree.processes) > 3
    assert tree.survivors() == []
    assert not folder.exists()


def test_a_ray_that_runs_already_is_used_and_left_running(ray_cluster, tmp_path):
    node = ray.get_runtime_context().get_node_id()
    with ray_session(log=tmp_path / "ray.log"):
        assert ray.get_runtime_context().get_node_id() == node
    assert ray.is_initialized()


CONNECT = """
    try:
        with ray_session(log=log):
            tell(node=ray.get_runtime_context().get_node_id())
    except DecocdrError as error:
        tell(error=str(error))
"""


def test_the_address_in_the_environment_is_joined_and_left_running(ray_cluster, tmp_path):
    context = ray.get_runtime_context()
    token = os.environ["RAY_AUTH_TOKEN_PATH"]
    variables = {"RAY_ADDRESS": context.gcs_address, "RAY_AUTH_TOKEN_PATH": token}
    with program(tmp_path, CONNECT, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", **variables) as process:
        assert told(process) == {"node": context.get_node_id()}
        assert process.wait(30) == 0
    assert ray.get(ray.remote(lambda: "alive").remote()) == "alive"


def test_a_private_ray_admits_nobody_without_its_token(ray_cluster, tmp_path):
    address = ray.get_runtime_context().gcs_address
    variables = {"RAY_ADDRESS": address, "RAY_AUTH_TOKEN": "0" * 64}
    with program(tmp_path, CONNECT, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", **variables) as process:
        assert "wants its token" in told(process)["error"]


def test_an_address_where_nothing_answers_is_named(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with program(tmp_path, CONNECT, RAY_ADDRESS=address) as process:
            assert told(process) == {"error": f"no Ray cluster answers at {address}"}


@pytest.mark.parametrize("scheme", ["http", "ray"])
def test_an_address_that_is_not_the_heads_is_refused(scheme, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        with program(tmp_path, CONNECT, RAY_ADDRESS=address) as process:
            assert "give the head node's host:port" in told(process)["error"]


def test_a_task_that_never_fits_the_memory_ends_the_command(tmp_path):
    source = """
        try:
            with ray_session(log=log):
                ray.get(ray.remote(lambda: time.sleep(300)).remote(), timeout=120)
        except DecocdrError as error:
            tell(error=str(error))
    """
    no_room = {"RAY_memory_usage_threshold": "0.0001", "RAY_task_oom_retry_delay_base_ms": "1"}
    with program(tmp_path, source, **no_room) as process:
        assert told(process) == {"error": "a worker keeps running out of memory (see ray.log)"}
        assert process.wait(30) == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine without a GPU")
def test_workers_and_actors_get_the_cluster_s_gpu_if_torch_finds_it(tmp_path):
    """Ray is told of a GPU that CUDA can't see."""
    source = """
        from decocdr_ray.config import ClusterSettings
        from decocdr_ray.distributed import resources
        from decocdr_ray.distributed.backend import OnRay
        from decocdr_ray.layout import RunFolder
        from decocdr_ray.storage import Location

        note = Path("gpus").absolute()
        with ray_session(log=log):
            tell(shares=resources.gpu_shares(2, required=False))
            resources._torch_finds_gpus = lambda: True
            for gpus in ("auto", False):
                with OnRay(RunFolder(Location.of("run")), ClusterSettings(gpus=gpus)) as backend:
                    backend.train(lambda _: note.write_text(str(len(ray.get_gpu_ids()))), id)
                    (actor,) = backend.simulate(None, [lambda _: len(ray.get_gpu_ids())])
                    tell(worker=int(note.read_text()), actor=actor)
        """
    with program(tmp_path, source, RAY_OVERRIDE_RESOURCES='{"GPU": 1}') as process:
        assert told(process) == {"shares": [0, 0]}
        assert told(process) == {"worker": 1, "actor": 1}
        assert told(process) == {"worker": 0, "actor": 0}
