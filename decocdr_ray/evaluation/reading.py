"""From a user's files to a task, through the same readers as `fit`."""

from dataclasses import replace
from functools import partial

import polars as pl

from decocdr_ray.backend import Backend
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.opening import open_source
from decocdr_ray.data.rows import with_all_keys
from decocdr_ray.data.schema import EVENT, Role
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.tables import as_sources
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.protocol import Protocol
from decocdr_ray.evaluation.splits import PAIR, Cut, natural_cut, split_events, split_of
from decocdr_ray.evaluation.task import Task
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

_TRUTH = Role("truth", tuple(PAIR))


def read_truth(given: object, float_ids: bool | None, scratch: Location) -> pl.DataFrame | None:
    """`user_id, item_id` from files or tables; None if none is given."""
    sources = as_sources(given, _TRUTH.name, scratch)
    reading = DataSettings(float_ids=float_ids)
    files = (file for each in sources for file in open_source(each, _TRUTH, reading)[0])
    whole = partial(with_all_keys, role=_TRUTH)
    batches = [rows.select(PAIR) for file in files for rows, _ in file.read(whole)]
    return pl.concat([EVENT.to_frame().select(PAIR), *batches]) if sources else None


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

    cut = protocol.cut or _default_cut(events, logs)
    protocol = protocol.model_copy(update={"cut": cut})
    if truth is None:
        split = split_events(events, target, cut, protocol.held_out, protocol.seed)
    else:
        future = truth.with_columns(domain=pl.lit(target), positive=True)
        split = split_of(events, future, target, "held-out items from a given file")
    task = Task.of(split, target, items, profiles, protocol, logs.settings.repeats)
    if task.truth.is_empty() or task.seen.is_empty():
        lacking = "no target event to learn from" if len(task.users) else "nobody to score"
        counts = "".join(f"; left out: {n:,} {reason}" for reason, n in task.left_out.items())
        raise DecocdrError(f"this protocol leaves {lacking} ({task.description}){counts}")
    if protocol.category and protocol.category not in task.pool.columns[1:]:
        columns = ", ".join(task.pool.columns[1:]) or "none"
        raise DecocdrError(f"target items have no {protocol.category!r}; they have: {columns}")
    return _with_hidden_domains_told(task, events), summary


def _default_cut(events: pl.DataFrame, logs: Logs) -> Cut:
    cut, files = natural_cut(events, logs.target), logs.open().events
    if cut != "order" or not any(file.reading.row_order for file in files):
        return cut
    # The order of rows says nothing across domains that follow each other in blocks.
    apart = len({file.domain for file in files}) > 1 or _has_block(events, logs.target)
    return "domain-order" if apart else cut


def _has_block(events: pl.DataFrame, target: str) -> bool:
    """Whether some local domain lies wholly before the target for every user, or wholly after."""
    position = pl.col("position")
    spans = events.group_by("user_id", "domain").agg(first=position.min(), last=position.max())
    spans = spans.drop_nulls()
    both = spans.remove(domain=target).join(spans.filter(domain=target), on="user_id")
    before, after = pl.col("last") < pl.col("first_right"), pl.col("first") > pl.col("last_right")
    return both.group_by("domain").agg(block=before.all() | after.all())["block"].any()


def _with_hidden_domains_told(task: Task, events: pl.DataFrame) -> Task:
    """A report would take a domain that the cut hides for one that brings no gain."""
    hidden = events.filter(~pl.col("domain").is_in([task.target, *task.local_domains]))
    cut, left_out = task.protocol.cut, dict(task.left_out)
    timed = cut == "time" or (cut == "last" and natural_cut(events, task.target) == "time")
    clock = "time" if timed else "position"
    counts = hidden.group_by("domain").agg(pl.len(), pl.col(clock).count()).sort("domain")
    for domain, size, placed in counts.iter_rows():
        if not (placed and task.local_domains):
            reason = "they lie after it" if placed else f"they have no {clock}"
            raise DecocdrError(
                f"the cut hides all events of the local domain {domain!r}, because {reason} "
                f"({task.description}); use --cut random, or leave the domain out of data.domains"
            )
        left_out[f"events of “{domain}”, a local domain that begins after the cut"] = size
    return replace(task, left_out=left_out)
