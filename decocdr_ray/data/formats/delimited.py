"""CSV and TSV. Every column is read as text, so that `007` and `NA` stay as they were typed.

The dialect comes from the header line alone. A sniffer that samples rows would let a local row
change how a target row is read.
"""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from decocdr_ray.data import limits
from decocdr_ray.data.formats import WHOLE, Part, Selection
from decocdr_ray.data.formats.text import TextFile
from decocdr_ray.errors import DecocdrError

_SEPARATORS = "\t;,|"  # a comma is likelier than a semicolon to be part of a name
_BLANK = " " + _SEPARATORS
_SNIFFED_CHARACTERS = 1000


@dataclass(frozen=True)
class Delimited:
    text: TextFile
    header: Sequence[str]
    separator: str
    quoted: bool
    header_line: int = 0
    """Counted from 1; 0 if the header is not in the file."""
    rows_start: int = 0
    spaced: bool = False
    """A space follows each separator."""

    @classmethod
    def under_header(
        cls,
        text: TextFile,
        separator: str | None,
        quoted: bool,
        lacking: Callable[[Sequence[str]], list[str]],
    ) -> Delimited:
        """The header is the first line that lacks no column, or else the one that lacks fewest."""
        candidates, end = [], 0
        for number, line in enumerate(islice(text.lines(WHOLE), limits.TITLE_LINES), 1):
            end += len(line.encode())
            if line := line.removeprefix("\ufeff").rstrip("\r\n")[: csv.field_size_limit()]:
                used, spaced = _dialect_of(line, separator)
                header = next(csv.reader([line], delimiter=used, skipinitialspace=spaced))
                candidates.append(cls(text, header, used, quoted, number, end, spaced))
                if not lacking(header):
                    break
        if not candidates:
            raise DecocdrError("is empty")
        return min(candidates, key=lambda candidate: len(lacking(candidate.header)))

    @property
    def whole(self) -> Part:
        return Part(self.rows_start, None)

    def describe(self) -> str:
        header = f"header on line {self.header_line}" if self.header_line else "no header"
        return f"text separated by {self.separator!r}, {header}"

    def parts(self) -> list[Part]:
        """A part may begin inside a quoted value. Then the one before it fails."""
        return self.text.parts(self.rows_start)

    def blocks(self, part: Part, select: Selection) -> Iterator[pl.DataFrame]:
        numbers = {
            name: self.header.index(first) for name, (first, *_) in select(self.header).items()
        }
        strict_rows, unchecked = self._first_lines(part), 0
        try:
            for block in self._reader(part):
                # Arrow lets an unclosed quote take in the rows after it. Python's strict parser
                # doesn't, but it is slower, so it catches up only when a value spans lines.
                unchecked += block.num_rows
                if _spans_lines(block):
                    unchecked -= _count(islice(strict_rows, unchecked))
                rows = pl.DataFrame(block.select(numbers.values()).rename_columns(list(numbers)))
                yield rows.select(_unspaced(pl.all(), self.quoted)) if self.spaced else rows
        except pa.ArrowInvalid:
            # Arrow names no line, and takes a part without rows for a fault.
            if _count(self._first_lines(part)):
                raise

    def place(self, part: Part, row: int) -> str:
        return self.text.place(part, next(islice(self._first_lines(part), row, None)))

    def _reader(self, part: Part) -> arrow_csv.CSVStreamingReader:
        return arrow_csv.open_csv(
            self.text.open_for_threads(part),
            arrow_csv.ReadOptions(
                column_names=[str(number) for number in range(len(self.header))],
                block_size=limits.LINE_BYTES,
                use_threads=False,
            ),
            _parsing(self.separator, self.quoted),
            arrow_csv.ConvertOptions(default_column_type=pa.string()),
        )

    def _first_lines(self, part: Part) -> Iterator[int]:
        """The index of the line on which each of Arrow's rows begins, up to the first fault."""
        quote = '"' if self.quoted else None
        rows = csv.reader(
            self.text.lines(part), delimiter=self.separator, quotechar=quote, strict=True
        )
        line, width = 0, len(self.header)
        try:
            for row in rows:
                if len(row) == width:
                    yield line
                elif "".join(row).strip(_BLANK):
                    cause = f"expected {width} fields, got {len(row)} (split at {self.separator!r})"
                    raise self.text.fault(part, line, cause)
                line = rows.line_num
        except csv.Error as error:
            raise self.text.fault(part, line, f"has an unclosed or stray quote ({error})") from None


@lru_cache
def _dialect_of(line: str, separator: str | None) -> tuple[str, bool]:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        dialect = sniffer.sniff(line[:_SNIFFED_CHARACTERS], separator or _SEPARATORS)
    except csv.Error:  # a single column
        return separator or ",", False
    return dialect.delimiter, bool(dialect.skipinitialspace)


# Made once and kept. Otherwise one of Arrow's threads may be the last to let go of the handler,
# and if Python is exiting just then, the process aborts.
@cache
def _parsing(separator: str, quoted: bool) -> arrow_csv.ParseOptions:
    return arrow_csv.ParseOptions(
        delimiter=separator,
        quote_char=quoted and '"',
        newlines_in_values=quoted,
        invalid_row_handler=lambda row: "error" if row.text.strip(_BLANK + separator) else "skip",
    )


def _unspaced(text: pl.Expr, quoted: bool) -> pl.Expr:
    """To Arrow, a quote after the space is ordinary text."""
    inside = text.str.extract(r'^ "(.*)"$').str.replace_all('""', '"', literal=True)
    return inside.fill_null(text.str.strip_prefix(" ")) if quoted else text.str.strip_prefix(" ")


def _count(rows: Iterator[int]) -> int:
    return sum(1 for _ in rows)


def _spans_lines(block: pa.RecordBatch) -> bool:
    # A text column's bytes lie in one buffer, which is far quicker to search than each value.
    texts = (column.buffers()[2].to_pybytes() for column in block.columns)
    return any(b"\n" in text or b"\r" in text for text in texts)
