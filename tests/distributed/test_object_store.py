"""Runs and inputs on S3, without Ray."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import nullcontext

import polars as pl
import pytest

from decocdr_ray import DecocdrError, Settings, storage
from decocdr_ray.api.inputs import open_logs
from decocdr_ray.data.inspection import inspect_logs
from decocdr_ray.destination import new_run
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.signing import read_keys
from decocdr_ray.storage import Location

pytestmark = pytest.mark.usefixtures("s3")
WRITER = """
import signal, sys
from decocdr_ray.storage import Location
signal.signal(signal.SIGINT, signal.default_int_handler)
Location.of(sys.argv[1]).write_bytes(b"new")
"""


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


def after_request(s3, monkeypatch, method, action):
    """Once, between the server's work on such a request and its answer."""
    moto, due = s3._moto, [action]

    def answer(request, start_response):
        reply = list(moto(request, start_response))
        if request["REQUEST_METHOD"] == method and due:
            due.pop()()
        return reply

    monkeypatch.setattr(s3, "_moto", answer)


def test_ctrl_c_does_not_empty_the_file_that_is_being_replaced(s3, monkeypatch):
    file = Location.of("s3://decocdr/interrupted")
    file.write_bytes(b"old")
    after_request(s3, monkeypatch, "POST", lambda: writer.send_signal(signal.SIGINT))
    writer = subprocess.Popen([sys.executable, "-c", WRITER, file.uri], stderr=subprocess.PIPE)
    assert b"KeyboardInterrupt" in writer.communicate()[1]
    assert file.read_bytes() in (b"old", b"new")


def test_a_file_that_grows_while_it_is_read_is_not_cut(s3, monkeypatch):
    file = Location.of("s3://decocdr/growing")
    file.write_bytes(b"old")
    monkeypatch.setattr(s3, "_one_at_a_time", nullcontext())
    after_request(s3, monkeypatch, "HEAD", lambda: file.write_bytes(b"new and longer"))
    assert file.read_bytes() in (b"old", b"new and longer")


def test_a_file_too_large_for_one_copy_request_still_arrives(s3, monkeypatch):
    moto = s3._moto

    def refuse_copies(request, start_response):
        if "HTTP_X_AMZ_COPY_SOURCE" not in request:
            return moto(request, start_response)
        start_response("400 Bad Request", [])
        return []

    monkeypatch.setattr(s3, "_moto", refuse_copies)
    monkeypatch.setattr(storage, "_LARGEST_COPY", 4)
    make(out := Location.of("s3://decocdr/large/run"), "large")
    assert [file.read_bytes() for file in out.parent.files()] == [b"large"] * 3


def test_a_key_that_the_store_withholds_is_named_with_the_cause(s3, monkeypatch):
    cloud = CloudFolder(Location.of("s3://decocdr/withheld"))
    monkeypatch.setattr(s3, "_moto", lambda _, start: start("403 Forbidden", []) and [])
    with pytest.raises(DecocdrError, match=r"cannot read the signing key.*ACCESS_DENIED"):
        read_keys(cloud)


def test_a_malformed_uri_is_refused_without_its_secret():
    with pytest.raises(DecocdrError, match=r"parse.*decocdr/run") as caught:
        Location.of("s3://testing:se/cret@decocdr/run")
    assert "cret" not in str(caught.value)
