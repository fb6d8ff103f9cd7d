"""File formats. Each gives its header and streams parts of its rows; none interprets a value."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import polars as pl

# What one task reads of a file that can be split.
PART_BYTES = 64 << 20

# Takes a file's column names, and gives those to read under each of the product's names.
Selection = Callable[[Sequence[str]], dict[str, list[str]]]


class Part(NamedTuple):
    """A stretch of a file, in bytes or row groups. Without `stop` it runs to the end."""

    start: int
    stop: int | None


WHOLE = Part(0, None)


def parts_from(starts: Sequence[int]) -> list[Part]:
    return list(map(Part, starts, [*starts[1:], None]))


class Format(Protocol):
    @property
    def header(self) -> Sequence[str]: ...

    @property
    def whole(self) -> Part: ...

    def describe(self) -> str: ...

    def parts(self) -> list[Part]: ...

    def blocks(self, part: Part, select: Selection) -> Iterator[pl.DataFrame]: ...

    def place(self, part: Part, row: int) -> str:
        """Where a row of the part is in the file, such as `line 7`. This may be slow."""
