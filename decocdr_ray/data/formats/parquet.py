"""Parquet, split between row groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow.parquet as pq

from decocdr_ray.data import formats
from decocdr_ray.data.formats import WHOLE, Part, Selection, parts_from
from decocdr_ray.storage import Location

_BLOCK_ROWS = 250_000
# A group's size is given as encoded, which says little of the work; this is a row as CSV.
_ROW_BYTES = 40


@dataclass(frozen=True)
class Parquet:
    location: Location
    header: Sequence[str]
    whole = WHOLE

    @classmethod
    def open(cls, location: Location) -> Parquet:
        return cls(location, location.read_columns())

    def describe(self) -> str:
        return "Parquet"

    def parts(self) -> list[Part]:
        starts, size = [0], 0
        for group, rows in enumerate(self._group_rows()):
            if size >= formats.PART_BYTES:
                starts.append(group)
                size = 0
            size += rows * _ROW_BYTES
        return parts_from(starts)

    def blocks(self, part: Part, select: Selection) -> Iterator[pl.DataFrame]:
        names = {name: first for name, (first, *_) in select(self.header).items()}
        with self._open() as file:
            groups = range(file.num_row_groups)[part.start : part.stop]
            for block in file.iter_batches(_BLOCK_ROWS, groups, sorted(set(names.values()))):
                yield pl.DataFrame(block.select(names.values()).rename_columns(list(names)))

    def place(self, part: Part, row: int) -> str:
        return f"row {sum(self._group_rows()[: part.start]) + row + 1}"

    def _group_rows(self) -> list[int]:
        with self._open() as file:
            return [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.location.path, filesystem=self.location.filesystem)
