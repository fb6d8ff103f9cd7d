"""What every call does with its arguments."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    from decocdr_ray.config import Settings
    from decocdr_ray.data.logs import Logs

PathLike = str | os.PathLike[str]
# A path, pattern or URI; a pandas, Polars, Arrow or Ray table; a list of those; or a dict of them
# by domain.
Input = Any


def check_target(target: str) -> None:
    if not target:
        raise DecocdrError("the target is empty; `decocdr inspect` lists the domains")


def check_training_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise DecocdrError(f"the seed must be from 0 to 2**63 - 1, not {seed}")


@contextmanager
def open_logs(
    events: Input, items: Input, profiles: Input, target: str, settings: Settings, folder: Location
) -> Iterator[Logs]:
    from decocdr_ray.data.logs import Logs
    from decocdr_ray.data.tables import as_sources

    scratch = (folder / "tables").draft()
    try:
        yield Logs(
            as_sources(events, "events", scratch),
            as_sources(items, "items", scratch),
            as_sources(profiles, "profiles", scratch),
            target,
            settings.data,
        )
    finally:
        scratch.delete()


@contextmanager
def ray_log(append_to: Location | None = None) -> Iterator[Path]:
    """A local file for Ray's output, which outlives the block only if an error points to it."""
    with tempfile.NamedTemporaryFile(prefix="decocdr-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    with ExitStack() as cleanup:
        cleanup.callback(log.unlink)
        try:
            yield log
        except DecocdrError as error:
            if str(log) in str(error):
                cleanup.pop_all()
            raise
        except Exception as error:
            cleanup.pop_all()
            error.add_note(f"Ray's log is in {log}")
            raise
        finally:
            if append_to:
                earlier = append_to.read_bytes() if append_to.exists() else b""
                append_to.write_bytes(earlier + log.read_bytes())
