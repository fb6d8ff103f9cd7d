"""From what the user named (a file, a folder, a pattern or a URI) to files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Source:
    path: str
    domain: str | None = None
    """Of all its rows."""
    label: str | None = None
    """What messages call it, where the path would mean nothing to the user."""

    @classmethod
    def parse(cls, text: str) -> Source:
        """`PATH` or `DOMAIN=PATH`. A path that has an equals sign and finds files is a path."""
        domain, _, path = text.partition("=")
        if not (domain and path) or "://" in domain:
            return cls(text)
        return cls(path, domain) if "://" in path or not cls(text).files() else cls(text)

    def files(self) -> list[Location]:
        """In a fixed order. Names that begin with `.` or `_` are a writer's own, and left out."""
        if not self.path:  # an unset shell variable, not the working folder
            raise DecocdrError("a path is empty")
        location = Location.of(self.path)
        if location.exists():
            return list(_files_in(location))
        steps: list[str] = []
        while _WILDCARD.search(location.path) and not location.exists():
            steps.insert(0, location.name)
            location = location.parent
        # With `**`, a pattern may match both a folder and a file in it.
        found = {file.path: file for file in _matches(location, steps)} if steps else {}
        return list(found.values())


def domain_of_folder(file: Location) -> str | None:
    """Spark and Arrow leave a partition column out of the files, and name folders after it."""
    found = re.findall(r"/domain=([^/]+)(?=/)", file.path)
    return unquote(found[-1]) if found else None


def _visible(folder: Location) -> list[Location]:
    return [child for child in folder.children() if not child.name.startswith((".", "_"))]


def _files_in(location: Location) -> Iterator[Location]:
    if not location.is_folder():
        yield location
        return
    for child in _visible(location):
        yield from _files_in(child)


def _matches(location: Location, steps: Sequence[str]) -> Iterator[Location]:
    if not steps or steps == ["**"]:
        yield from _files_in(location)
    elif location.is_folder():
        if any_depth := steps[0] == "**":
            yield from _matches(location, steps[1:])
        for child in _visible(location):
            if fnmatchcase(child.name, steps[0]):
                yield from _matches(child, steps if any_depth else steps[1:])
