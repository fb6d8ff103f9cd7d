"""The folder into which an evaluation, a sweep or an audit writes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from decocdr_ray.destination import check_lasting
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location


@contextmanager
def scratch_in(out: Location) -> Iterator[Location]:
    """A hidden folder inside `out`, because every node can reach that."""
    check_lasting(out)
    if out.filesystem.type_name != "local":
        raise DecocdrError(f"{out}: must be a local or mounted folder")
    scratch, is_new = (out / "work").draft(), not out.exists()
    try:
        Path(scratch.path).mkdir(parents=True)
    except OSError as error:
        raise DecocdrError(f"{out}: can't be written ({error.strerror})") from error
    try:
        yield scratch
    finally:
        scratch.delete()
        if is_new:
            with suppress(OSError):  # it stays unless it is empty
                Path(out.path).rmdir()


def write_json(file: Location, content: msgspec.Struct) -> None:
    file.write_bytes(msgspec.json.format(msgspec.json.encode(content)))
