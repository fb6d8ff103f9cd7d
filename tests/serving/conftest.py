import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.tokens import create_signing_key, mint_token
from decocdr_ray.storage import Location

SERVER = """
import json, os, sys
from pathlib import Path
from decocdr_ray.serving.server import serve
with serve(sys.argv[1], port=0, log=Path(sys.argv[2])) as url:
    print(json.dumps([url, os.environ["RAY_AUTH_TOKEN_PATH"]]), flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def keyed(tmp_path):
    """A cloud folder with a signing key and nothing else."""
    cloud = CloudFolder(Location.of(tmp_path / "cloud"))
    create_signing_key(cloud)
    return cloud


@pytest.fixture(scope="session")
def cloud(fitted_run, tmp_path_factory):
    """A copy of a fitted run's cloud folder, with no devices/ beside it."""
    copy = tmp_path_factory.mktemp("served") / "cloud"
    shutil.copytree(fitted_run.cloud.root.path, copy)
    cloud = CloudFolder(Location.of(copy))
    create_signing_key(cloud)
    return cloud


@pytest.fixture(scope="session")
def admin(cloud):
    return {"Authorization": f"Bearer {mint_token(cloud, None)}"}


@pytest.fixture(scope="session")
def start_server(cloud, tmp_path_factory):
    """Each server is a process of its own, so that its whole tree is known."""

    @contextmanager
    def start():
        folder = tmp_path_factory.mktemp("server")
        log, stderr = folder / "serve.log", folder / "stderr"
        clean = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        with (
            stderr.open("w") as errors,
            subprocess.Popen(
                [sys.executable, "-c", SERVER, cloud.root.parent.path, log],
                env=clean,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            ) as process,
        ):
            try:
                line = process.stdout.readline()
                assert line, stderr.read_text()
                url, ray_token = json.loads(line)
                with httpx.Client(base_url=url, timeout=30, trust_env=False) as http:
                    yield SimpleNamespace(
                        process=process,
                        http=http,
                        port=http.base_url.port,
                        ray_token=Path(ray_token).read_text(),
                        log=log,
                        stderr=stderr,
                    )
            finally:
                process.terminate()

    return start
