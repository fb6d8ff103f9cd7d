"""The first pass over the events: tasks stream parts of files into partitions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import NamedTuple

import polars as pl

from decocdr_ray.data import formats
from decocdr_ray.data.counts import Counts, TaskRunner
from decocdr_ray.data.events import clean_events
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.formats import Part
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.partitions import Partitions
from decocdr_ray.data.rows import Kept, in_domains
from decocdr_ray.data.schema import EVENT, EVENTS
from decocdr_ray.errors import DecocdrError

# Large enough that a batch still makes sizeable files once it is split among the shards.
BATCH_ROWS = 1_000_000
# A position by row order is a part's number times this, plus the row. It must stay below 2^53.
_PART_ROWS = 2**33
# Files share a task up to this share of a part: they may be compressed.
_SMALL = 1 / 8


class _Piece(NamedTuple):
    number: int
    file: InputFile
    part: Part


def partition_events(
    files: Sequence[InputFile], logs: Logs, partitions: Partitions, run_tasks: TaskRunner
) -> Counts:
    """A file is cut at line ends without reading it, so a cut may fall inside a quoted value.
    The part before that cut then fails, and one task reads the file again from there on. If the
    fault is the file's own, that task raises it."""
    tasks = [
        _Reader(pieces, logs.target, logs.settings.domains, partitions) for pieces in _shared(files)
    ]
    counts, again = Counts(), {}
    for task, outcome in zip(tasks, run_tasks([task.attempt for task in tasks]), strict=True):
        first = task.pieces[0]
        if (path := first.file.location.path) in again:
            continue
        if outcome.failures:
            again[path] = replace(task, pieces=[first._replace(part=Part(first.part.start, None))])
        else:
            counts += outcome
    return sum(run_tasks([task.read for task in again.values()]) if again else [], counts)


def _shared(files: Sequence[InputFile]) -> list[list[_Piece]]:
    """What each task reads: one part of a large file, or several small files. Otherwise a log
    of thousands of files would spend its time on tasks and scratch files."""
    tasks: list[list[_Piece]] = []
    numbers, room = count(), 0.0
    for file in files:
        pieces = [_Piece(next(numbers), file, part) for part in file.parts()]
        size = file.location.size()
        if len(pieces) == 1 and size < room:
            tasks[-1] += pieces
        else:
            tasks += [[piece] for piece in pieces]
            room = formats.PART_BYTES * _SMALL if len(pieces) == 1 else 0
        room -= size
    return tasks


@dataclass(frozen=True)
class _Reader:
    pieces: Sequence[_Piece]
    target: str
    domains: Sequence[str]
    partitions: Partitions

    def attempt(self) -> Counts:
        try:
            return self.read()
        except DecocdrError:
            if self.pieces[0].part == self.pieces[0].file.format.whole:
                raise
            return Counts(failures=1)

    def read(self) -> Counts:
        counts, first = Counts(), self.pieces[0]
        for batch, (events, dropped) in enumerate(self._batches()):
            name = f"{first.number}-{first.part.stop}-{batch}.arrow"
            self.partitions.add(name, events, self.target)
            counts += Counts(
                batches=[name],
                events=Counter(dict(events["domain"].value_counts().iter_rows())),
                dropped=dropped,
                target_positives=int(
                    ((events["domain"] == self.target) & events["positive"]).sum()
                ),
            )
        return counts

    def _batches(self) -> Iterator[Kept]:
        batch = empty = Kept(EVENT.to_frame(), Counter())
        for rows, dropped in chain.from_iterable(map(self._blocks, self.pieces)):
            batch = Kept(batch.rows.vstack(rows), batch.dropped + dropped)
            if batch.rows.height >= BATCH_ROWS:
                yield batch
                batch = empty
        yield batch

    def _blocks(self, piece: _Piece) -> Iterator[Kept]:
        reading, position = piece.file.reading, piece.number * _PART_ROWS
        for block in piece.file.read(partial(clean_events, reading=reading), piece.part):
            rows, dropped = in_domains(block, self.domains, EVENTS)
            if reading.row_order:
                order = pl.int_range(position, position + rows.height).cast(pl.Float64)
                rows = rows.with_columns(position=order)
            position += rows.height
            yield Kept(rows, dropped)
