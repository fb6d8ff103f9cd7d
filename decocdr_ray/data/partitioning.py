"""The first pass over the events: a task for each part of each file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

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
# A position by row order is a task's number times this, plus the row. It must stay below 2^53.
_TASK_ROWS = 2**33


def partition_events(
    files: Sequence[InputFile], logs: Logs, partitions: Partitions, run_tasks: TaskRunner
) -> Counts:
    """A file is cut at line ends without reading it, so a cut may fall inside a quoted value.
    The part before that cut then fails, and one task reads the file again from there on. If the
    fault is the file's own, that task raises it."""
    parts = [(file, part) for file in files for part in file.parts()]
    tasks = [
        _PartReader(number, file, part, logs.target, logs.settings.domains, partitions)
        for number, (file, part) in enumerate(parts)
    ]
    counts, again = Counts(), {}
    for task, outcome in zip(tasks, run_tasks([task.attempt for task in tasks]), strict=True):
        if (path := task.file.location.path) in again:
            continue
        if outcome.failures:
            again[path] = replace(task, part=Part(task.part.start, None))
        else:
            counts += outcome
    return sum(run_tasks([task.read for task in again.values()]) if again else [], counts)


@dataclass(frozen=True)
class _PartReader:
    number: int
    file: InputFile
    part: Part
    target: str
    domains: Sequence[str]
    partitions: Partitions

    def attempt(self) -> Counts:
        try:
            return self.read()
        except DecocdrError:
            if self.part == self.file.format.whole:
                raise
            return Counts(failures=1)

    def read(self) -> Counts:
        counts, rows_before = Counts(), 0
        for batch, (events, dropped) in enumerate(self._batches()):
            if self.file.reading.row_order:
                first = self.number * _TASK_ROWS + rows_before
                order = pl.int_range(first, first + events.height).cast(pl.Float64)
                events = events.with_columns(position=order)
            rows_before += events.height
            name = f"{self.number}-{self.part.stop}-{batch}.arrow"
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
        for block in self.file.read(partial(clean_events, reading=self.file.reading), self.part):
            rows, dropped = in_domains(block, self.domains, EVENTS)
            batch = Kept(batch.rows.vstack(rows), batch.dropped + dropped)
            if batch.rows.height >= BATCH_ROWS:
                yield batch
                batch = empty
        yield batch
