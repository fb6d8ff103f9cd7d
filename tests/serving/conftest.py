import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import polars as pl
import pytest

from decocdr_ray.cloud.provider import read_device_model
from decocdr_ray.cloud.versions import newest_version
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.bundles import stored_bundle
from decocdr_ray.serving.settings import DATABASE_VARIABLE, ServingSettings
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.tokens import create_signing_key, mint_token
from decocdr_ray.storage import Location

from .harness import Site, copy_of
from .postgres import Postgres

SERVER = """
import json, os, sys
from pathlib import Path
from decocdr_ray.serving.server import serve
from decocdr_ray.serving.settings import ServingSettings
options = json.loads(sys.argv[3])
metrics_port, settings = options.pop("metrics_port", None), ServingSettings.of(options)
with serve(sys.argv[1], settings, port=0, metrics_port=metrics_port, log=Path(sys.argv[2])) as url:
    print(json.dumps([url, os.environ["RAY_AUTH_TOKEN_PATH"]]), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="session", autouse=True)
def _no_database_of_the_callers():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(DATABASE_VARIABLE, raising=False)
        yield


@pytest.fixture
def keyed(tmp_path):
    """A cloud folder with a signing key and nothing else."""
    cloud = CloudFolder(Location.of(tmp_path / "cloud"))
    create_signing_key(cloud)
    return cloud


@pytest.fixture(scope="session")
def pristine(fitted_run, tmp_path_factory):
    """A fitted run's cloud folder, with no devices/ beside it, that has never been served."""
    cloud = copy_of(fitted_run.cloud, tmp_path_factory.mktemp("pristine"))
    with closing(Database(cloud, ServingSettings())) as database:
        stored_bundle(cloud, database, newest_version(cloud))  # or each server would make it
    cloud.state.delete()
    return cloud


@pytest.fixture(scope="session")
def cloud(pristine, tmp_path_factory):
    return copy_of(pristine, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def other_run(fit_in_process, fitted_run, synthetic, quick_settings, tmp_path_factory):
    """Has another attribute space and other regions, about the same kind of attribute."""
    view = read_device_model(fitted_run.cloud, "v1").regions.view
    dropped = ["lat", "lon"] if view != "place" else ["title"]
    items = tmp_path_factory.mktemp("other") / "items.csv"
    pl.read_csv(synthetic.items, infer_schema=False).drop(dropped).write_csv(items)
    settings = quick_settings(
        retrieval={"epochs": 1},
        ranking={"episodes": 500, "steps": 30},
        device={"meta_steps": 2},
        feedback={"rounds": 0, "regions": 12, "steps": 40},
    )
    return fit_in_process(settings, seed=1, items=items)


@pytest.fixture(scope="session")
def postgres():
    with Postgres.started() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The URL of an empty database of each kind."""
    return "" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def site(pristine, database, tmp_path):
    """A run of one's own, on each kind of database."""
    with Site(copy_of(pristine, tmp_path / "run"), database) as own:
        yield own


@pytest.fixture
def sqlite_site(pristine, tmp_path):
    with Site(copy_of(pristine, tmp_path / "run"), "") as own:
        yield own


@pytest.fixture(scope="session")
def user(pristine):
    """Someone with events, a profile and simulated reports."""
    return pristine.events(0).read_table()["user_id"].mode().min()


@pytest.fixture(scope="session")
def admin(cloud):
    return {"Authorization": f"Bearer {mint_token(cloud, None)}"}


@pytest.fixture(scope="session")
def start_server(cloud, tmp_path_factory):
    """Each server is a process of its own, so that its whole tree is known."""

    @contextmanager
    def start(cloud=cloud, **options):
        folder = tmp_path_factory.mktemp("server")
        log, stderr = folder / "serve.log", folder / "stderr"
        clean = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        with (
            stderr.open("w") as errors,
            subprocess.Popen(
                [sys.executable, "-c", SERVER, cloud.root.parent.path, log, json.dumps(options)],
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
                        metrics_port=options.get("metrics_port"),
                        log=log,
                        stderr=stderr,
                    )
            finally:
                process.terminate()

    return start
