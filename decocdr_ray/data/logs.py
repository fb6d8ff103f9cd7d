"""The files that one run reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from decocdr_ray.data.columns import squashed, tidy
from decocdr_ray.data.events import clean_events
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.opening import open_source
from decocdr_ray.data.schema import EVENTS, ITEMS, PROFILES, Role
from decocdr_ray.data.settings import DataSettings, matches
from decocdr_ray.data.sources import Source
from decocdr_ray.errors import DecocdrError

_FILES_TRIED = 10


@dataclass(frozen=True)
class LogFiles:
    """Files that were found and have the right columns. Any node can read them."""

    events: list[InputFile]
    items: list[InputFile]
    profiles: list[InputFile]
    skipped: list[str]
    """Files of other kinds in the folders that were named."""

    @property
    def all(self) -> list[InputFile]:
        return [*self.events, *self.items, *self.profiles]

    def ignored_columns(self) -> list[str]:
        """Event columns that nothing reads, such as a timestamp under another name."""
        return sorted({tidy(column) for file in self.events for column in file.ignored} - {""})


@dataclass(frozen=True)
class Logs:
    """Paths, patterns or URIs of the input files, and the domain to recommend in."""

    events: Sequence[str | Source]
    items: Sequence[str | Source]
    profiles: Sequence[str | Source]
    target: str
    """Empty only where the logs are inspected to find one."""
    settings: DataSettings = field(default_factory=DataSettings)

    def check(self) -> None:
        """Refuse what headers and first rows show to be wrong, before a cluster is started."""
        for file in self.open().events[:_FILES_TRIED]:
            next(file.read(partial(clean_events, reading=file.reading)), None)

    def open(self) -> LogFiles:
        if not self.events:
            raise DecocdrError("no event file was given")
        if self.target and self.settings.domains and self.target not in self.settings.domains:
            raise DecocdrError(f"data.domains leaves out the target, {self.target!r}")
        skipped: set[str] = set()
        files = LogFiles(
            self._open_all(self.events, EVENTS, skipped),
            self._open_all(self.items, ITEMS, skipped),
            self._open_all(self.profiles, PROFILES, skipped),
            [],
        )
        files.skipped.extend(sorted(skipped - {file.location.path for file in files.all}))
        _refuse_idle_settings(self.settings, files)
        for file in files.profiles:
            if self.target and file.domain not in (None, self.target):
                raise DecocdrError(
                    f"{file.name}: belongs to the local domain {file.domain!r}, and profiles go "
                    "to the cloud; give only the target's"
                )
        return files

    def _open_all(
        self, sources: Sequence[str | Source], role: Role, skipped: set[str]
    ) -> list[InputFile]:
        files: dict[str, InputFile] = {}
        for given in sources:
            source = given if isinstance(given, Source) else Source(given)
            opened, others = open_source(source, role, self.settings)
            skipped.update(others)
            for file in opened:
                if files.setdefault(file.location.path, file) is not file:
                    raise DecocdrError(
                        f"{file.name}: is given twice, so its rows would count twice"
                    )
        return list(files.values())


def _refuse_idle_settings(settings: DataSettings, files: LogFiles) -> None:
    """A misspelt name would otherwise change nothing, unnoticed."""
    for pattern in settings.files:
        if not any(matches(file.location.path, pattern) for file in files.all):
            raise DecocdrError(f"data.files has {pattern!r}, which matches no input file")
    present = {squashed(column) for file in files.all for column in file.format.header}
    for reading in (settings, *settings.files.values()):
        for column in reading.columns.values():
            if squashed(column) not in present:
                raise DecocdrError(f"data.columns names {column!r}, which no input file has")
    rated = [file for file in files.events if file.reading.min_rating is not None]
    if rated and not any("rating" in file.selected for file in rated):
        raise DecocdrError("data.min_rating is set, but no event file has a rating column")
