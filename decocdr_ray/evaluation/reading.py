"""From a user's files to a task, through the same readers as `fit`."""

from dataclasses import replace

import polars as pl

from decocdr_ray.backend import Backend
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.data.events import device_side
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.opening import open_source
from decocdr_ray.data.rows import Kept, with_keys
from decocdr_ray.data.schema import EVENT, Role
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.tables import as_sources
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.protocol import Protocol
from decocdr_ray.evaluation.splits import PAIR, natural_cut, split_events, split_of
from decocdr_ray.evaluation.task import Task
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

_TRUTH = Role("truth", tuple(PAIR))


def read_truth(given: object, float_ids: bool | None, scratch: Location) -> pl.DataFrame | None:
    """`user_id, item_id` from files or tables; None if none is given."""
    sources = as_sources(given, _TRUTH.name, scratch)
    reading = DataSettings(float_ids=float_ids)
    files = (file for each in sources for file in open_source(each, _TRUTH, reading)[0])
    batches = [rows.select(PAIR) for file in files for rows, _ in file.read(_whole_pairs)]
    return pl.concat([EVENT.to_frame().select(PAIR), *batches]) if sources else None


def _whole_pairs(batch: pl.DataFrame) -> Kept:
    kept = with_keys(batch, _TRUTH)
    if kept.dropped:
        raise DecocdrError("has a row without a user_id or an item_id")
    return kept


def read_task(
    backend: Backend,
    logs: Logs,
    scratch: RunFolder,
    protocol: Protocol,
    truth: pl.DataFrame | None = None,
) -> tuple[Task, ShardSummary]:
    """With `truth` (`user_id, item_id`), all events are visible and those pairs are held out."""
    # Keeping only the last of repeated events before the cut would let the future erase the past.
    every_event = replace(logs, settings=logs.settings.model_copy(update={"repeats": "keep"}))
    summary, target = backend.shard(every_event, scratch), logs.target
    events = pl.concat(scratch.devices.events(shard).read_table() for shard in range(SHARDS))
    items, profiles = scratch.devices.items.read_table(), scratch.cloud.profiles.read_table()
    scratch.root.delete()

    cut = protocol.cut or natural_cut(events, target)
    files = logs.open().events
    if not protocol.cut and cut == "order" and len({f.domain for f in files}) > 1:
        # The order of rows says nothing about events in different files.
        cut = "domain-order" if any(file.reading.row_order for file in files) else cut
    protocol = protocol.model_copy(update={"cut": cut})
    if truth is None:
        split = split_events(events, target, cut, protocol.held_out, protocol.seed)
    else:
        future = truth.with_columns(domain=pl.lit(target), positive=True)
        split = split_of(events, future, target, "held-out items from a given file")
    split = replace(split, past=device_side(split.past, logs.settings.repeats))
    task = Task.of(split, target, items, profiles, protocol)
    if task.truth.is_empty() or task.seen.is_empty():
        lacking = "no target event to learn from" if len(task.users) else "nobody to score"
        counts = "".join(f"; left out: {n:,} {reason}" for reason, n in task.left_out.items())
        raise DecocdrError(f"this protocol leaves {lacking} ({task.description}){counts}")
    if protocol.category and protocol.category not in task.pool.columns[1:]:
        columns = ", ".join(task.pool.columns[1:]) or "none"
        raise DecocdrError(f"target items have no {protocol.category!r}; they have: {columns}")
    return task, summary
