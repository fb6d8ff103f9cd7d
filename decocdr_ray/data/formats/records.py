"""One record a line: JSON, or a Python literal. Each value becomes text by itself, so a column
may change type from row to row."""

from __future__ import annotations

import ast
import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice, repeat
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from decocdr_ray.data import limits
from decocdr_ray.data.formats import WHOLE, Part, Selection
from decocdr_ray.data.formats.text import NOT_UTF8, TOO_LONG, TextFile
from decocdr_ray.data.schema import SINGLE_VALUED
from decocdr_ray.errors import DecocdrError

Record = dict[str, Any]

# Records may share no keys, so a block's cells number up to this times the limit on columns.
_BLOCK_LINES = 32_768
_HEADER_RECORDS = 1000
# With `str` as the hook, 1.50 and 1e5 stay as they were typed.
_JSON = msgspec.json.Decoder(Record, float_hook=str)
_PARSER_ERRORS = (msgspec.DecodeError, ValueError, TypeError, SyntaxError)


@dataclass(frozen=True)
class Records:
    text: TextFile
    literals: bool
    header: Sequence[str] = ()
    """The keys of the first records. Later ones may have more."""
    whole = WHOLE

    @classmethod
    def open(cls, text: TextFile, literals: bool) -> Records:
        file = cls(text, literals)
        first, lines = next(file._lines(WHOLE), (0, []))
        if not (records := file._records(WHOLE, first, lines[:_HEADER_RECORDS])):
            raise DecocdrError("is empty")
        return replace(file, header=_keys(records))

    def describe(self) -> str:
        return "Python literals" if self.literals else "JSON Lines"

    def parts(self) -> list[Part]:
        return self.text.parts()

    def blocks(self, part: Part, select: Selection) -> Iterator[pl.DataFrame]:
        for first, lines in self._lines(part):
            records = self._records(part, first, lines)
            selected = select(_keys(records))
            try:
                columns = [_column(name, keys, records) for name, keys in selected.items()]
            except DecocdrError:
                self._blame(part, first, lines, selected)
                raise
            yield pl.DataFrame(columns, height=len(records))

    def place(self, part: Part, row: int) -> str:
        filled = (
            index
            for first, lines in self._lines(part)
            for index, line in enumerate(lines, first)
            if line.strip()
        )
        return self.text.place(part, next(islice(filled, row, None)))

    def _lines(self, part: Part) -> Iterator[tuple[int, list[bytes]]]:
        """Blocks of lines, each with the index of its first."""
        stream, first = self.text.open(part), 0
        rest = stream.read(3).removeprefix(codecs.BOM_UTF8)
        while (chunk := stream.read(limits.LINE_BYTES)) or rest:
            lines = (rest + chunk).split(b"\n")
            if len(lines[0]) > limits.LINE_BYTES:
                raise self.text.fault(part, first, TOO_LONG)
            rest = lines.pop() if chunk else b""
            for start in range(0, len(lines), _BLOCK_LINES):
                yield first + start, lines[start : start + _BLOCK_LINES]
            first += len(lines)

    def _records(self, part: Part, first: int, lines: list[bytes]) -> list[Record]:
        try:
            return list(
                map(self._parse if self.literals else _JSON.decode, filter(bytes.strip, lines))
            )
        except (DecocdrError, RecursionError, *_PARSER_ERRORS):
            self._blame(part, first, lines, {})
            raise

    def _blame(
        self, part: Part, first: int, lines: list[bytes], selected: dict[str, list[str]]
    ) -> None:
        """Go through a block that failed line by line, and raise the error with its place."""
        for index, line in enumerate(lines, first):
            try:
                record = self._parse(line) if line.strip() else {}
                for name, keys in selected.items():
                    for key in keys:
                        _as_text(name, record.get(key))
            except DecocdrError as error:
                raise self.text.fault(part, index, str(error)) from None

    def _parse(self, line: bytes) -> Record:
        try:
            text = line.decode()
            if self.literals and text.startswith("{'"):
                return dict(ast.literal_eval(text))
            return _JSON.decode(text)
        except UnicodeDecodeError:
            raise DecocdrError(NOT_UTF8) from None
        except (RecursionError, MemoryError):  # how parsers refuse deep nesting
            raise _too_deep() from None
        except _PARSER_ERRORS as error:
            raise DecocdrError(f"expected one JSON object on each line ({error})") from None


def _keys(records: list[Record]) -> list[str]:
    return sorted(map(str, set(chain.from_iterable(records))))


def _column(name: str, keys: list[str], records: list[Record]) -> pl.Series:
    columns = [_text_series(name, list(map(dict.get, records, repeat(key)))) for key in keys]
    return reduce(pl.Series.fill_null, columns)


def _text_series(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:
        with suppress(OverflowError):
            return pl.Series(name, pa.array(values, pa.int64())).cast(pl.String)
    if kinds - {str}:
        values = [_as_text(name, value) for value in values]
    return pl.Series(name, values, pl.String)


def _as_text(name: str, value: object, depth: int = 0) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, list | dict):
        return str(value).lower()  # true, not True
    if name in SINGLE_VALUED:
        raise DecocdrError(f"{name} is a list or an object; expected one value")
    if depth == limits.NESTING:
        raise _too_deep()
    values = value.values() if isinstance(value, dict) else value
    return " ".join(filter(None, (_as_text(name, each, depth + 1) for each in values)))


def _too_deep() -> DecocdrError:
    return DecocdrError(f"is nested deeper than the limit of {limits.NESTING}")
