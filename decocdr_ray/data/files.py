"""One input file as a stream of tables with tidy column names, and errors that name it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import polars as pl
import pyarrow as pa

from decocdr_ray.data.formats import FORMATS, Format
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

T = TypeVar("T")

# Large enough that a batch still makes sizeable files once it is split among the shards.
BATCH_BYTES = 32 << 20
_MESSAGE_CHARACTERS = 300


@dataclass(frozen=True)
class InputFile:
    name: str
    """The path or URI as the user gave it."""
    location: Location
    format: Format
    header: tuple[str, ...]
    """Tidied column names. A column without a name, such as pandas' index, has an empty one."""

    @classmethod
    def open(cls, name: str, required: Sequence[str]) -> InputFile:
        """Find the file and read its header, which must hold the `required` columns."""
        with _errors_naming(name):
            location = Location.of(name)
            if not location.exists():
                raise DecocdrError("no such file")
            if location.is_folder():
                raise DecocdrError("is a folder; name the files in it")
            format_ = _format_of(name)
            header = tuple(map(_tidy, format_.header(location)))
            _check_header(header, required)
        return cls(name, location, format_, header)

    def read(self, convert: Callable[[pl.DataFrame], T]) -> Iterator[T]:
        """Stream the file through `convert`, one batch of rows at a time."""
        with _errors_naming(self.name):
            for blocks in _in_batches(self.format.blocks(self.location)):
                table = pa.Table.from_batches(blocks).rename_columns(self.header)
                yield convert(pl.DataFrame(table.select([name for name in self.header if name])))


def _format_of(name: str) -> Format:
    for ending, format_ in FORMATS.items():
        if name.lower().endswith(ending):
            return format_
    raise DecocdrError(f"unknown format; the name must end in one of {', '.join(FORMATS)}")


def _tidy(column: str) -> str:
    if re.fullmatch(r"__index_level_\d+__", column):
        return ""
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def _check_header(header: Sequence[str], required: Sequence[str]) -> None:
    if missing := [column for column in required if column not in header]:
        raise DecocdrError(f"missing column {', '.join(missing)}; the header has {list(header)}")
    for column in filter(None, header):
        if header.count(column) > 1:
            raise DecocdrError(f"the header has column {column} more than once")
        if re.fullmatch(r"\*|\^.*\$", column):
            raise DecocdrError(f"rename column {column}: Polars takes that name for a pattern")


def _in_batches(blocks: Iterator[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    batch, size = [], 0
    for block in blocks:
        batch.append(block)
        size += block.nbytes
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise DecocdrError(f"{name}: is not UTF-8 text; save it as UTF-8") from None
    except (DecocdrError, OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        # A parser's message may quote whole rows of the file.
        cause = str(error).strip().partition("\n")[0][:_MESSAGE_CHARACTERS]
        printable = "".join(letter if letter.isprintable() else " " for letter in cause)
        raise DecocdrError(f"{name}: {printable}") from None
