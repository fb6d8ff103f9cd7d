"""The files that one run reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from decocdr_ray.data.files import InputFile
from decocdr_ray.data.schema import EVENT_DETAILS, EVENT_KEYS, ITEM_KEYS, USER_KEYS
from decocdr_ray.errors import DecocdrError


@dataclass(frozen=True)
class LogFiles:
    """Files that were found and have the right columns. Any node can read them."""

    events: list[InputFile]
    items: list[InputFile]
    profiles: list[InputFile]

    def ignored_columns(self) -> list[str]:
        """Event columns that nothing reads, such as a timestamp under another name."""
        found = {column for file in self.events for column in file.header if column}
        return sorted(found - {*EVENT_KEYS, *EVENT_DETAILS})


@dataclass(frozen=True)
class Logs:
    """Paths or URIs of the input files, and the domain to recommend in."""

    events: tuple[str, ...]
    items: tuple[str, ...]
    profiles: tuple[str, ...]
    target: str

    def check(self) -> None:
        """Refuse a missing file, an unknown format or a missing column, from headers alone."""
        self.open()

    def open(self) -> LogFiles:
        if not self.events:
            raise DecocdrError("no event file was given")
        return LogFiles(
            events=_open_all(self.events, EVENT_KEYS),
            items=_open_all(self.items, ITEM_KEYS),
            profiles=_open_all(self.profiles, USER_KEYS),
        )


def _open_all(names: Sequence[str], required: Sequence[str]) -> list[InputFile]:
    files: dict[str, InputFile] = {}
    for name in names:
        file = InputFile.open(name, required)
        if files.setdefault(file.location.path, file) is not file:
            raise DecocdrError(f"{name}: is given twice, so its rows would count twice")
    return list(files.values())
