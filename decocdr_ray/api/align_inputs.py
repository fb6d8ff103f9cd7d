"""What the calls of alignment do with their arguments."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import polars as pl

from decocdr_ray.alignment import files
from decocdr_ray.alignment.counting import Counts, Sweeper, Tally, Windows, sweep_here
from decocdr_ray.api.inputs import Input, PathLike, open_logs, ray_log
from decocdr_ray.config import Settings
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.sources import Source
from decocdr_ray.data.tables import as_sources
from decocdr_ray.destination import check_lasting
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

# One core counts this many in about the time that Ray takes to start and to do half of them.
_MEETINGS_WITHOUT_RAY = 2 * 10**9


@contextmanager
def sweeper(address: str | None) -> Iterator[Sweeper]:
    """Counts in this process, unless a cluster is named or the count is worth starting Ray for."""
    with ExitStack() as on:

        def sweep(tally: Tally, windows: Windows) -> Iterator[Counts]:
            named = address or os.environ.get("RAY_ADDRESS")
            if windows.meetings <= _MEETINGS_WITHOUT_RAY and not named:
                return sweep_here(tally, windows)
            from decocdr_ray.distributed.mining import sweep_on_ray
            from decocdr_ray.distributed.runtime import ray_session

            on.enter_context(ray_session(address, log=on.enter_context(ray_log())))
            return sweep_on_ray(tally, windows)

        yield sweep


def read_domains(
    events: Input, names: Sequence[str], data: DataSettings | None
) -> tuple[list[pl.DataFrame], Counter[str]]:
    settings = Settings(data=data or DataSettings())
    with scratch_folder() as scratch, open_logs(events, (), (), "", settings, scratch) as logs:
        return files.read_domains(logs, names)


def new_file(out: PathLike | Location, overwrite: bool, *inputs: Input) -> Location:
    check_lasting(file := out if isinstance(out, Location) else Location.of(out))
    if file.is_folder():
        raise DecocdrError(f"{file}: is a folder; name a file")
    for given in inputs:
        for each in given if isinstance(given, list) else [given]:
            path = each.path if isinstance(each, Source) else each
            if isinstance(path, str | os.PathLike) and Location.of(path) == file:
                raise DecocdrError(f"{file}: is an input; choose another name")
    if file.exists() and not overwrite:
        raise DecocdrError(f"{file}: exists; choose another name or use --overwrite")
    return file


def read_pairs(pairs: Input, domain: str | None) -> pl.DataFrame:
    with scratch_folder() as scratch:
        return files.read_pairs(as_sources(pairs, "pairs", scratch), domain)


@contextmanager
def scratch_folder() -> Iterator[Location]:
    with tempfile.TemporaryDirectory(prefix="decocdr-") as folder:
        yield Location.of(folder)
