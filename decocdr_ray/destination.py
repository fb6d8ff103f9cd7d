"""A run appears whole or not at all, and replaces another only when asked to.

Until then it lies in a hidden folder beside its place, named after what it is made from. So the
same fit finds its finished stages there, and no other fit does.
"""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.lease import Lease, is_held
from decocdr_ray.storage import Location

# Where `ray job submit --working-dir` unpacks its temporary copy.
_JOB_COPY = "/runtime_resources/working_dir_files/"
_JOURNAL, _LEASE = ".journal.json", ".lease"
_ARRIVING = ".arriving"  # in an object store, marks a folder that a run is being copied into
_COPIES_AT_ONCE = 8


class Draft(NamedTuple):
    run: RunFolder
    journal: Location  # once it exists, the draft outlives a failure
    check: Callable[[], None]  # raises if another fit has taken the draft over


def check_lasting(out: Location) -> None:
    if _JOB_COPY in out.path:
        raise DecocdrError(
            f"{out.name}: would be lost with the job's temporary folder; use an absolute path"
        )


def check_free(out: Location, overwrite: bool) -> None:
    check_lasting(out)
    if out.in_object_store and "/" not in out.path:
        raise DecocdrError(f"{out}: is a bucket; name a folder in it")
    if not out.in_object_store and os.path.ismount(out.path):  # nothing can be moved over one
        raise DecocdrError(f"{out}: is a mount point; name a folder in it")
    names, run = [child.name for child in out.children()] if out.is_folder() else [], RunFolder(out)
    if not out.exists() or (out.is_folder() and not names):
        return
    if _ARRIVING not in names or run.summary.name in names:
        if not (run.summary.name in names and run.cloud.models.exists()):
            raise DecocdrError(f"{out}: exists and is not a run; choose another folder")
        if not overwrite:
            raise DecocdrError(
                f"{out}: already holds a run; choose another folder or use --overwrite"
            )
    if run.cloud.state.exists():
        raise DecocdrError(
            f"{out}: has been served, and replacing it would delete its feedback and erasures; "
            "fit into another folder and use `decocdr versions --publish`, "
            f"or delete {run.cloud.state}"
        )
    own = {part.name for part in (run.cloud.root, run.devices.root, run.summary, run.log)}
    if others := sorted({*names} - own - {_JOURNAL, _ARRIVING}):
        raise DecocdrError(f"{out}: also holds {others[0]}, which replacing the run would delete")


def unfinished_beside(out: Location) -> list[Location]:
    name = re.compile(rf"\.{re.escape(out.name)}\.[0-9a-f]+\.unfinished")
    return [folder for folder in out.parent.children() if name.fullmatch(folder.name)]


@contextmanager
def new_run(out: Location, fingerprint: str, *, overwrite: bool) -> Iterator[Draft]:
    """Yield this fingerprint's draft, which takes the place of `out` if the block succeeds."""
    check_free(out, overwrite)
    folder = out.parent / f".{out.name}.{fingerprint}.unfinished"
    journal = folder / _JOURNAL
    try:
        if is_held(folder / _LEASE):
            raise DecocdrError(f"{out}: the same fit is running already")
        if not journal.exists():
            folder.delete()
        lease = Lease(folder / _LEASE)
    except OSError as error:
        raise DecocdrError(f"{out}: can't be created ({error})") from error
    try:
        yield Draft(RunFolder(folder), journal, lease.check)
        lease.check()
    except BaseException as error:
        ours = lease.is_ours()
        lease.release()
        if ours and journal.exists():
            error.add_note(f"The finished stages are in {folder}; the same fit goes on from there.")
        elif ours:
            folder.delete()
        raise
    lease.release()
    try:
        check_free(out, overwrite)
    except DecocdrError as error:
        raise DecocdrError(f"{out}: appeared meanwhile, so this run is kept at {folder}") from error
    _remove_scratch(folder)
    (_copy if out.in_object_store else _move)(folder, out)
    for other in unfinished_beside(out):
        if not is_held(other / _LEASE):
            (other / _JOURNAL).delete()  # first: half a draft must not be resumed
            other.delete()


def _remove_scratch(folder: Location) -> None:
    """What killed processes were writing."""
    for file in [*folder.children(), *folder.files()]:
        if file.name.endswith(".draft"):
            file.delete()


def _move(folder: Location, out: Location) -> None:
    old = out.draft()
    if out.exists():
        out.move_to(old)
    folder.move_to(out)
    (out / _JOURNAL).delete()
    old.delete()


def _copy(folder: Location, out: Location) -> None:
    """The files that make a folder pass for a run go first from the old, and last into the new."""
    run = RunFolder(out)
    (out / _ARRIVING).write_bytes(b"")
    for part in (run.summary, run.cloud.signing_key, run.cloud.root, run.devices.root, run.log):
        part.delete()
    draft = RunFolder(folder)
    last = draft.cloud.signing_key, draft.summary
    first = [file for file in folder.files() if file not in last and file.name != _JOURNAL]

    def copy(file: Location) -> None:
        file.copy_to(out / file.path.removeprefix(f"{folder.path}/"))

    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        list(pool.map(copy, first))
    for file in last:
        copy(file)
    (out / _ARRIVING).delete()
