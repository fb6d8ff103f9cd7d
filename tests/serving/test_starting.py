import subprocess
import sys

import pytest

from decocdr_ray import DecocdrError
from decocdr_ray.api.inputs import ray_log

# The first start finds that another program has taken the port meanwhile.
SERVER = """
import shutil, socket, sys
import httpx
from decocdr_ray import Run
from ray import serve

start, starts = serve.start, []

def start_too_late(http_options, **options):
    port = http_options["port"]
    starts.append(None if starts else socket.create_server(("127.0.0.1", port)))
    start(http_options=http_options, **options)

serve.start = start_too_late
shutil.copytree(f"{sys.argv[1]}/cloud", "run/cloud", ignore=shutil.ignore_patterns("state"))
with Run("run").serve(port=0, address="local") as url:
    print(len(starts), httpx.get(f"{url}/healthz").status_code)
"""


def test_a_port_that_is_taken_during_the_start_costs_one_more_start(fitted_run, tmp_path):
    command = [sys.executable, "-c", SERVER, fitted_run.root.path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    starts, status = map(int, done.stdout.split())
    assert starts >= 2 and status == 200


def test_a_log_that_an_error_points_to_is_kept():
    with pytest.raises(DecocdrError), ray_log() as unnamed:
        raise DecocdrError("bad input")
    with pytest.raises(DecocdrError), ray_log() as named:
        raise DecocdrError(f"cannot serve (see {named})")
    assert (unnamed.exists(), named.exists()) == (False, True)
    named.unlink()
