"""A run appears whole or not at all, and replaces another only when asked to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

# Where `ray job submit --working-dir` unpacks its temporary copy.
_JOB_COPY = "/runtime_resources/working_dir_files/"


def check_lasting(out: Location) -> None:
    if _JOB_COPY in out.path:
        raise DecocdrError(
            f"{out.name}: would be lost with the job's temporary folder; use an absolute path"
        )


@contextmanager
def new_run(out: Location, *, overwrite: bool) -> Iterator[RunFolder]:
    """Yield a hidden folder beside `out`, which takes its place if the block succeeds."""
    check_lasting(out)
    if out.filesystem.type_name != "local":
        raise DecocdrError(f"{out}: a run must be a local or mounted folder")
    _check_free(out, overwrite)
    draft, old = out.draft(), out.draft()
    try:
        Path(draft.path).mkdir(parents=True)
    except OSError as error:
        raise DecocdrError(f"{out}: can't be created ({error.strerror})") from error
    try:
        yield RunFolder(draft)
    except BaseException:
        draft.delete()
        raise
    try:
        _check_free(out, overwrite)
    except DecocdrError as error:
        raise DecocdrError(f"{out}: appeared meanwhile, so this run is kept at {draft}") from error
    if overwrite and out.exists():
        out.move_to(old)
    draft.move_to(out)
    old.delete()


def _check_free(out: Location, overwrite: bool) -> None:
    if not out.exists() or (out.is_folder() and not out.children()):
        return
    run = RunFolder(out)
    if not (out.is_folder() and run.summary.exists() and run.cloud.models.exists()):
        raise DecocdrError(f"{out}: exists and is not a run; choose another folder")
    if not overwrite:
        raise DecocdrError(f"{out}: already holds a run; choose another folder or use --overwrite")
    own = {part.name for part in (run.cloud.root, run.devices.root, run.summary, run.log)}
    if others := [child.name for child in out.children() if child.name not in own]:
        raise DecocdrError(f"{out}: also holds {others[0]}, which replacing the run would delete")
