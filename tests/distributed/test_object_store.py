"""Runs and inputs on S3, without Ray."""

import os
import pickle

import polars as pl
import pytest

from decocdr_ray import DecocdrError, Settings
from decocdr_ray.api.inputs import open_logs
from decocdr_ray.data.inspection import inspect_logs
from decocdr_ray.destination import new_run
from decocdr_ray.storage import Location

pytestmark = pytest.mark.usefixtures("s3")


def make(out, version, overwrite=False):
    with new_run(out, version.encode().hex(), overwrite=overwrite) as (run, *_):
        for file in (run.summary, run.cloud.signing_key, run.cloud.models / version):
            file.write_bytes(version.encode())


def test_a_run_replaces_another_only_when_asked_and_keeps_none_of_it():
    out = Location.of("s3://decocdr/replacing/run/")
    make(out, "old")
    with pytest.raises(DecocdrError, match="s3://decocdr/replacing/run: already holds a run"):
        make(out, "new")
    make(out, "new", overwrite=True)
    assert [file.read_bytes() for file in out.parent.files()] == [b"new"] * 3

    (out / "notes.txt").write_bytes(b"mine")
    with pytest.raises(DecocdrError, match=r"notes\.txt"):
        make(out, "third", overwrite=True)


@pytest.mark.parametrize(
    ("out", "cause"),
    [("s3://decocdr", "is a bucket"), ("s3://absent/run", "can't be created"), ("s4://a/b", "s4")],
)
def test_a_place_where_no_run_can_be_is_named(out, cause):
    with pytest.raises(DecocdrError, match=cause):
        make(Location.of(out), "one")


def test_a_uri_keeps_its_options_and_a_message_shows_none():
    options = f"endpoint_override={os.environ['AWS_ENDPOINT_URL']}&region=us-east-1"
    file = Location.of(f"s3://testing:secret@decocdr/a/b?{options}").parent / "c d%.csv"
    pickle.loads(pickle.dumps(file)).write_bytes(b"content")
    assert Location.of(file.uri).read_bytes() == b"content"
    assert file.uri.endswith(options)
    assert str(file) == "s3://decocdr/a/c d%.csv" and "secret" not in repr(file)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
def test_tables_reach_the_nodes_through_the_store(convert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = convert(pl.DataFrame({"user_id": ["u", "v"], "item_id": "i", "domain": "shop"}))
    folder = Location.of("s3://decocdr/tables")
    with open_logs(events, (), (), "shop", Settings(), folder) as logs:
        assert len(folder.files()) == 1
        assert inspect_logs(logs, {}).data.users == 2
    assert folder.files() == os.listdir(tmp_path) == []
