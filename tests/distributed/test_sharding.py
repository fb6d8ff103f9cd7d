import gzip

import polars as pl
import pytest
import ray.data

from decocdr_ray.data import formats
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import write_shards_in_process
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.data.tables import as_sources
from decocdr_ray.distributed.sharding import shard_logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

pytestmark = pytest.mark.usefixtures("ray_cluster")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_ray_writes_from_mixed_formats_what_one_process_writes_from_one_file(tmp_path, monkeypatch):
    made = write_synthetic_logs(tmp_path, users=200, items=100)
    events = pl.read_csv(made.events).sample(fraction=1, shuffle=True, seed=0)
    monkeypatch.chdir(tmp_path)  # the workers stay where they are, and must still find the files
    events[:1000].write_csv("a.csv")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(events[1000:2000].write_csv().encode()))
    events[2000:3000].write_parquet("c.parquet")
    dataset = ray.data.from_arrow([events[3000:3500].to_arrow(), events[3500:].to_arrow()])
    (table,) = as_sources(dataset, "events", Location.of("tables"))
    monkeypatch.setattr(formats, "PART_BYTES", 20_000)  # a.csv is read by several tasks
    rest = ((str(made.items),), (str(made.profiles),), made.target)

    summary = shard_logs(
        Logs(("a.csv", "b.csv.gz", "c.parquet", table), *rest), RunFolder(Location.of("ray"))
    )

    alone = write_shards_in_process(Logs((str(made.events),), *rest), RunFolder(Location.of("one")))
    assert summary == alone
    assert len(contents(tmp_path / "ray")) == 2 * SHARDS + 3
    assert contents(tmp_path / "ray") == contents(tmp_path / "one")


def test_an_error_in_a_task_arrives_as_one_line_and_leaves_no_scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "PART_BYTES", 100)  # a task each, so that one writes scratch files
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    good.write_text("user_id,item_id,domain\nu,i,shop\n")
    bad.write_text("user_id,item_id,domain,timestamp\nu,i,shop,soon\n")
    logs = Logs((str(good), str(bad)), (), (), "shop")

    with pytest.raises(DecocdrError) as caught:
        shard_logs(logs, RunFolder(Location.of(tmp_path / "run")))

    assert type(caught.value) is DecocdrError
    assert str(caught.value).startswith(f"{bad}: line 2: column timestamp has 'soon'")
    assert "\n" not in str(caught.value)
    assert not list((tmp_path / "run").iterdir())
