"""One input file as a stream of tables under the product's column names, and errors that name
the file and the line."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl
import pyarrow as pa

from decocdr_ray.data.columns import Columns
from decocdr_ray.data.decimals import with_plain_numbers
from decocdr_ray.data.formats import Format, Part
from decocdr_ray.data.formats.delimited import Delimited
from decocdr_ray.data.ids import with_stated_ids
from decocdr_ray.data.rows import Kept, with_columns
from decocdr_ray.data.schema import Role
from decocdr_ray.data.settings import Reading
from decocdr_ray.data.values import as_ids, refuse
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

Convert = Callable[[pl.DataFrame], Kept]

_MESSAGE_CHARACTERS = 400


@dataclass(frozen=True)
class InputFile:
    name: str
    """The path or URI as the user gave it."""
    location: Location
    role: Role
    format: Format
    reading: Reading
    columns: Columns
    domain: str | None
    """Of all its rows."""
    adapt: Convert

    @cached_property
    def selected(self) -> dict[str, str]:
        """The header's name for each column that is read."""
        return {name: own[0] for name, own in self.columns.select(self.format.header).items()}

    @property
    def ignored(self) -> list[str]:
        used = set(self.selected.values())
        return [column for column in self.format.header if column not in used]

    def parts(self) -> list[Part]:
        with errors_naming(self.name):
            return self.format.parts()

    def read(self, convert: Convert, part: Part | None = None) -> Iterator[Kept]:
        """Stream a part, or the whole file, through `convert`, one block of rows at a time."""
        part = part or self.format.whole
        prepared, rows_before = partial(self._convert, convert), 0
        with errors_naming(self.name):
            for block in self.format.blocks(part, self.columns.select):
                try:
                    yield prepared(block)
                except DecocdrError:
                    row, cause = _first_fault(block, prepared)
                    place = self.format.place(part, rows_before + row)
                    raise DecocdrError(f"{place}: {cause}") from None
                rows_before += block.height

    def _convert(self, convert: Convert, rows: pl.DataFrame) -> Kept:
        if words := self.reading.missing:
            rows = rows.with_columns(pl.col(pl.String).replace(list(words), None))
        rewritten: Counter[str] = Counter()
        if isinstance(self.format, Delimited):
            rows, headers = _without_headers(rows, self.selected)
            rows, totals = self._without_totals(rows)
            rows, rewritten = with_plain_numbers(rows, self.reading.decimal, self.format.separator)
            rewritten += headers + totals
        rows, respelled = with_stated_ids(rows, self.reading.float_ids)
        rows, unfit = self.adapt(rows)
        if self.domain and "domain" in self.role.keys:
            rows = _in_domain(rows, self.domain)
        rows, dropped = convert(rows)
        return Kept(rows, rewritten + respelled + unfit + dropped)

    def _without_totals(self, rows: pl.DataFrame) -> Kept:
        """Wherever they stand: whether a row is the last would depend on other domains' rows."""
        first = {own: name for name, own in self.selected.items()}.get(self.format.header[0])
        if first not in (*self.role.keys, "timestamp") or not self.reading.totals:
            return Kept(rows, Counter())
        kept = rows.remove(pl.col(first).is_in(self.reading.totals))
        return Kept(kept, Counter({"rows of totals (see data.totals)": rows.height - kept.height}))


def _without_headers(rows: pl.DataFrame, header: dict[str, str]) -> Kept:
    """Files that were joined end to end repeat their header."""
    kept = rows.remove(pl.col(name) == own for name, own in header.items())
    return Kept(kept, Counter({"repeated headers": rows.height - kept.height}))


def _in_domain(rows: pl.DataFrame, domain: str) -> pl.DataFrame:
    # Relabelled, a row that says it is local could end up in the cloud.
    own = as_ids(with_columns(rows, ["domain"])["domain"])
    refuse(own, own != domain, f"{domain!r}, which was given for the whole file")
    # An empty row stays empty, so that it isn't counted as one that lacks an id.
    filled = pl.any_horizontal(False, pl.col(pl.String) != "", pl.exclude(pl.String).is_not_null())
    return rows.with_columns(domain=pl.when(filled).then(pl.lit(domain)))


def _first_fault(block: pl.DataFrame, convert: Convert) -> tuple[int, str]:
    """The last row of the shortest head that is refused. Searching spares every check the work
    of keeping track of rows."""

    def cause(row: int) -> str:
        try:
            convert(block.head(row + 1))
        except DecocdrError as error:
            return str(error)
        return ""

    row = bisect_left(range(block.height - 1), True, key=lambda row: bool(cause(row)))
    return row, cause(row)


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DecocdrError(f"{name}: is not in the encoding of data.encoding ({error})") from None
    except (DecocdrError, OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        # A parser's message may quote whole rows of the file.
        cause = str(error).strip().partition("\n")[0][:_MESSAGE_CHARACTERS]
        printable = "".join(letter if letter.isprintable() else " " for letter in cause)
        raise DecocdrError(f"{name or repr(name)}: {printable}") from None
