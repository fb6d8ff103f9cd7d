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


@contextmanager
def open_logs(
    events: Input, items: Input, profiles: Input, target: str, settings: Settings, folder: Location
) -> Iterator[Logs]:
    from decocdr_ray.data.logs import Logs
    from decocdr_ray.data.tables import as_sources

    with tempfile.TemporaryDirectory(prefix=".tables-", dir=folder.path) as path:
        scratch = Location.of(path)
        yield Logs(
            as_sources(events, "events", scratch),
            as_sources(items, "items", scratch),
            as_sources(profiles, "profiles", scratch),
            target,
            settings.data,
        )


@contextmanager
def ray_log() -> Iterator[Path]:
    """A file for Ray's output, which outlives the block only after an unexpected error."""
    with tempfile.NamedTemporaryFile(prefix="decocdr-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    with ExitStack() as cleanup:
        cleanup.callback(log.unlink)
        try:
            yield log
        except DecocdrError:
            raise
        except Exception as error:
            cleanup.pop_all()
            error.add_note(f"Ray's log is in {log}")
            raise
