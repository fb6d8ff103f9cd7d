"""What a published format knows about one of its files."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from decocdr_ray.data.rows import Kept
from decocdr_ray.data.settings import Reading


def _unchanged(rows: pl.DataFrame) -> Kept:
    return Kept(rows, Counter())


@dataclass(frozen=True)
class Layout:
    reading: Reading = field(default_factory=Reading)
    """Defaults, which the user's settings override."""
    domain: str | None = None
    """For a file that has no other."""
    mapped_only: bool = False
    """Columns outside `reading.columns` are no attributes."""
    quoted: bool = True
    literals: bool = False
    adapt: Callable[[pl.DataFrame], Kept] = _unchanged
    """Applied to each block, under the product's column names. It treats each row by itself."""


def stem(file_name: str) -> str:
    return file_name.partition(".")[0]
