"""Parquet, split between row groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from decocdr_ray.data import formats
from decocdr_ray.data.formats import WHOLE, Part, Selection, parts_from
from decocdr_ray.errors import DecocdrError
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
                yield pl.DataFrame([_series(name, block[own]) for name, own in names.items()])

    def place(self, part: Part, row: int) -> str:
        return f"row {sum(self._group_rows()[: part.start]) + row + 1}"

    def _group_rows(self) -> list[int]:
        with self._open() as file:
            return [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(
            self.location.path,
            filesystem=self.location.filesystem,
            pre_buffer=False,  # or every group that was read stays in memory
            coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's far dates wrap around
        )


def _series(name: str, values: pa.Array) -> pl.Series:
    """Neither library checks a file's text, and Polars lacks some of Arrow's types."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid as error:
        raise DecocdrError(f"column {name} is damaged ({error})") from None
    kind = values.type
    if kind == pa.uuid():
        digits = pl.Series(name, values.storage).bin.encode("hex")
        return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if isinstance(kind, pa.BaseExtensionType):
        values = values.storage
    elif pa.types.is_dictionary(kind):
        values = values.dictionary_decode()
    elif pa.types.is_decimal256(kind):
        values = values.cast(pa.string())
    elif pa.types.is_timestamp(kind) and kind.tz:  # such as +05:30
        values = values.cast(pa.timestamp(kind.unit, "UTC"))
    return pl.Series(name, values)
