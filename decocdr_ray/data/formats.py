"""File formats. Each gives its header and streams its rows; none interprets a value."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

# Arrow reads dozens of blocks ahead, so this bounds a reader's memory as well as a row's length.
_CSV_BLOCK_BYTES = 2 << 20


def _skip_if_blank(row: arrow_csv.InvalidRow) -> str:
    return "error" if row.text.strip(" \t,") else "skip"


# Made once and kept. Otherwise one of Arrow's threads may be the last to let go of the handler,
# and if Python is exiting just then, the process aborts.
_CSV_PARSING = arrow_csv.ParseOptions(newlines_in_values=True, invalid_row_handler=_skip_if_blank)


class Format(Protocol):
    def header(self, file: Location) -> list[str]: ...

    def blocks(self, file: Location) -> Iterator[pa.RecordBatch]: ...


class Parquet:
    def header(self, file: Location) -> list[str]:
        with file.filesystem.open_input_file(file.path) as stream:
            return pq.read_schema(stream).names

    def blocks(self, file: Location) -> Iterator[pa.RecordBatch]:
        with file.filesystem.open_input_file(file.path) as stream:
            yield from pq.ParquetFile(stream).iter_batches()


@dataclass(frozen=True)
class Csv:
    """Every column is read as text, so that `007` and `NA` stay as they were typed."""

    compression: str | None = None

    def header(self, file: Location) -> list[str]:
        try:
            return self._reader(file).schema.names
        except pa.ArrowInvalid:
            self._check_quotes(file)
            raise

    def blocks(self, file: Location) -> Iterator[pa.RecordBatch]:
        quotes_checked = False
        try:
            for block in self._reader(file):
                if not quotes_checked and _spans_lines(block):
                    self._check_quotes(file)
                    quotes_checked = True
                yield block
        except pa.ArrowInvalid:
            self._check_quotes(file)
            raise

    def _open(self, file: Location) -> pa.NativeFile:
        return file.filesystem.open_input_stream(file.path, compression=self.compression)

    def _reader(self, file: Location) -> arrow_csv.CSVStreamingReader:
        return arrow_csv.open_csv(
            self._open(file),
            arrow_csv.ReadOptions(block_size=_CSV_BLOCK_BYTES, use_threads=False),
            _CSV_PARSING,
            arrow_csv.ConvertOptions(default_column_type=pa.string()),
        )

    def _check_quotes(self, file: Location) -> None:
        """Arrow lets an unclosed quote take in the rows after it. Python's strict parser doesn't,
        but it is slower, so it runs only once a value spans lines or Arrow has failed."""
        with io.TextIOWrapper(self._open(file), encoding="utf-8-sig", newline="") as text:
            rows = csv.reader(text, strict=True)
            last_whole_line = 0
            try:
                for _ in rows:
                    last_whole_line = rows.line_num
            except csv.Error as error:
                raise DecocdrError(
                    f"line {last_whole_line + 1} has an unclosed or stray quote ({error})"
                ) from None


FORMATS: dict[str, Format] = {".csv": Csv(), ".csv.gz": Csv("gzip"), ".parquet": Parquet()}


def _spans_lines(block: pa.RecordBatch) -> bool:
    # A text column's bytes lie in one buffer, which is far quicker to search than each value.
    texts = (column.buffers()[2].to_pybytes() for column in block.columns)
    return any(b"\n" in text or b"\r" in text for text in texts)
