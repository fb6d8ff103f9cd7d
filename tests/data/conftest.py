import gzip
from itertools import count

import polars as pl
import pytest

from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.shards import write_shards_in_process
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location


@pytest.fixture(scope="session")
def write_file(tmp_path_factory):
    """Write text or bytes as a CSV file, or a table as Parquet, and return the path."""
    folder, numbers = tmp_path_factory.mktemp("inputs"), count()

    def write(content, ending=None):
        is_table = isinstance(content, pl.DataFrame)
        path = folder / f"file{next(numbers)}{ending or ('.parquet' if is_table else '.csv')}"
        if is_table:
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


class Sharded:
    def __init__(self, logs, folder):
        self.folder = folder
        self.run = RunFolder(Location.of(folder))
        self.summary = write_shards_in_process(logs, self.run)

    def events(self, side):
        shards = (getattr(self.run, side).events(shard).read_table() for shard in range(SHARDS))
        return pl.concat(shards).sort("user_id", maintain_order=True)

    def file_bytes(self, side):
        root = self.folder / side
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.parquet")}


@pytest.fixture(scope="session")
def shard(write_file, tmp_path_factory):
    """Shard the given file contents, with `shop` as the target."""

    def run(*events, items=(), profiles=(), **settings):
        paths = (tuple(map(write_file, files)) for files in (events, items, profiles))
        return Sharded(
            Logs(*paths, "shop", DataSettings(**settings)), tmp_path_factory.mktemp("run")
        )

    return run


@pytest.fixture
def shard_logs(tmp_path_factory):
    return lambda logs: Sharded(logs, tmp_path_factory.mktemp("run"))


@pytest.fixture
def write_tree(tmp_path, monkeypatch):
    """Write files by relative name into a new working folder."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            encoded = content.encode() if isinstance(content, str) else content
            (tmp_path / name).write_bytes(
                gzip.compress(encoded) if name.endswith(".gz") else encoded
            )

    return write
