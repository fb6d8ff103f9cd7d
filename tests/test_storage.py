import os
from pathlib import Path

from decocdr_ray.storage import Location


def test_a_replacement_is_on_the_disk_before_the_old_file_goes(tmp_path, monkeypatch):
    file, synced = Location.of(tmp_path / "events"), []
    monkeypatch.setattr(
        os, "fsync", lambda draft: synced.append((os.fstat(draft).st_size, file.read_bytes()))
    )
    file.write_bytes(b"old")
    file.write_bytes(b"newer")
    assert synced == [(5, b"old")]
    assert os.listdir(tmp_path) == ["events"]


def test_a_replacement_opens_a_file_to_no_new_readers(tmp_path):
    file = Location.of(tmp_path / "events")
    file.write_bytes(b"old")
    Path(file.path).chmod(0o640)
    file.write_bytes(b"new")
    assert Path(file.path).stat().st_mode & 0o777 == 0o640
