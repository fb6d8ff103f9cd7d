import pytest

from decocdr_ray import DecocdrError
from decocdr_ray.destination import new_run
from decocdr_ray.storage import Location


def make(out, content, overwrite=False, meanwhile=lambda: None):
    with new_run(Location.of(out), content.hex(), overwrite=overwrite) as (run, *_):
        run.cloud.signing_key.write_bytes(b"")
        run.summary.write_bytes(content)
        (run.cloud.models / "v1.json").write_bytes(b"")
        meanwhile()


def interrupt():
    raise KeyboardInterrupt


def test_a_run_replaces_another_only_when_asked(tmp_path):
    make(tmp_path / "run", b"first")
    with pytest.raises(DecocdrError, match="already holds a run"):
        make(tmp_path / "run", b"second")
    assert (tmp_path / "run/run.json").read_bytes() == b"first"
    make(tmp_path / "run", b"third", overwrite=True)
    assert (tmp_path / "run/run.json").read_bytes() == b"third"
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_run_that_holds_feedback_is_never_replaced(tmp_path):
    make(tmp_path / "run", b"first")
    (tmp_path / "run/cloud/state").mkdir()
    with pytest.raises(DecocdrError, match="has been served"):
        make(tmp_path / "run", b"second", overwrite=True)
    assert (tmp_path / "run/run.json").read_bytes() == b"first"


def test_an_interrupted_run_leaves_the_old_one_and_nothing_else(tmp_path):
    make(tmp_path / "run", b"first")
    with pytest.raises(KeyboardInterrupt):
        make(tmp_path / "run", b"second", overwrite=True, meanwhile=interrupt)
    assert (tmp_path / "run/run.json").read_bytes() == b"first"
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("inside_a_run", [False, True])
def test_other_files_are_never_deleted(tmp_path, inside_a_run):
    make(tmp_path / "run", b"first") if inside_a_run else (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    with pytest.raises(DecocdrError, match="notes.txt" if inside_a_run else "is not a run"):
        make(tmp_path / "run", b"second", overwrite=True)
    assert (tmp_path / "run/notes.txt").exists()


def test_of_two_runs_to_one_folder_both_are_kept(tmp_path):
    with pytest.raises(DecocdrError, match="is kept at"):
        make(tmp_path / "run", b"slow", meanwhile=lambda: make(tmp_path / "run", b"fast"))
    assert {file.read_bytes() for file in tmp_path.glob("*/run.json")} == {b"slow", b"fast"}


def test_a_mount_point_is_refused_before_the_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.ismount", lambda path: path == str(tmp_path))
    with pytest.raises(DecocdrError, match="is a mount point"):
        make(tmp_path, b"first", meanwhile=lambda: pytest.fail("the fit began"))
