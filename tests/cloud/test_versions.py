import json
import shutil
from pathlib import Path

import pytest

from decocdr_ray import DecocdrError
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.versions import VersionFiles, newest_version, publish
from decocdr_ray.layout import CloudFolder
from decocdr_ray.storage import Location


@pytest.fixture
def cloud(tmp_path):
    return CloudFolder(Location.of(tmp_path))


def test_a_version_keeps_the_files_of_the_one_it_is_based_on(cloud):
    first = publish(cloud, {"a": b"1", "b": b"2"})
    for _ in range(10):
        newest = publish(cloud, {"b": b"3"}, based_on=first)
    assert newest_version(cloud) == newest == "v11"
    assert dict(VersionFiles(cloud, first)) == {"a": b"1", "b": b"2"}
    assert dict(VersionFiles(cloud, newest)) == {"a": b"1", "b": b"3"}


def test_a_version_that_fails_half_way_never_appears(cloud):
    publish(cloud, {"a": b"1"})
    with pytest.raises(TypeError):
        publish(cloud, {"a": b"2", "b": None})
    assert dict(VersionFiles(cloud, newest_version(cloud))) == {"a": b"1"}


def test_a_newer_format_is_refused(cloud):
    publish(cloud, {})
    (cloud.models / "v1.json").write_bytes(json.dumps({"format": 2}).encode())
    with pytest.raises(DecocdrError, match="needs a newer"):
        VersionFiles(cloud, "v1")


@pytest.mark.parametrize("name", ["vectors.safetensors", "index.faiss", "device.safetensors"])
def test_a_damaged_file_is_refused(fitted_run, tmp_path, name):
    copy = Path(shutil.copytree(fitted_run.cloud.root.path, tmp_path / "cloud"))
    (file,) = copy.glob(f"models/files/*-{name}")
    *rest, last = file.read_bytes()
    file.write_bytes(bytes([*rest, last ^ 1]))
    with pytest.raises(DecocdrError, match=f"{name}: this model file is missing or damaged"):
        Provider.open(CloudFolder(Location.of(copy)))


def test_a_model_holds_no_pickle_and_names_no_user(fitted_run, monkeypatch):
    for name in ("pickle.load", "pickle.loads", "pickle.Unpickler", "torch.load"):
        monkeypatch.setattr(name, None)
    assert len(Provider.open(fitted_run.cloud).recaller.model.pool) == 700
    files = VersionFiles(fitted_run.cloud, newest_version(fitted_run.cloud))
    assert {Path(name).suffix for name in files} == {".json", ".parquet", ".safetensors", ".faiss"}
    assert not any(b"user-" in content for content in files.values())
