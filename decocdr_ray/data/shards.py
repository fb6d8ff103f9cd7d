"""From logs to a run's shards: the one step of the product that sees both sides.

There are two passes, each a list of independent tasks. The first streams each part of an event
file into hash partitions by user. The second sorts each partition and writes the cloud's and the
devices' shard of it, and the tables of items and profiles. Only counts come back from a task.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from decocdr_ray.data import limits
from decocdr_ray.data.attributes import read_attributes, target_catalogue
from decocdr_ray.data.counts import Counts, ShardSummary, Task, TaskRunner, count_users, summarise
from decocdr_ray.data.events import cloud_side, device_side
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.partitioning import partition_events
from decocdr_ray.data.partitions import Partitions
from decocdr_ray.data.schema import ITEMS, PROFILES
from decocdr_ray.data.values import check_domains
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

_DOMAINS_NAMED = 20


def write_shards_in_process(logs: Logs, run: RunFolder) -> ShardSummary:
    """The same files as a cluster writes, one task after another and without Ray."""
    return write_shards(logs, run, lambda tasks: [task() for task in tasks])


def write_shards(logs: Logs, run: RunFolder, run_tasks: TaskRunner) -> ShardSummary:
    """Write both sides' events, items and profiles. `run_tasks` may run any task twice."""
    files, scratch = logs.open(), (run.root / "partitions").draft()
    try:
        counts = partition_events(files.events, logs, Partitions(scratch), run_tasks)
        _check_target(logs.target, counts)
        partitions = Partitions(scratch, frozenset(counts.batches))
        writing: list[Task] = [
            partial(_write_items, files.items, logs, partitions, run),
            partial(_write_profiles, files.profiles, run),
            *(partial(_write_shard, shard, logs, partitions, run) for shard in range(SHARDS)),
        ]
        return summarise(sum(run_tasks(writing), counts), files, logs)
    finally:
        scratch.delete()


def _check_target(target: str, counts: Counts) -> None:
    if not counts.events:
        reasons = "".join(f"; dropped {n} {reason}" for reason, n in counts.dropped.items())
        raise DecocdrError(f"the event files hold no events{reasons}")
    check_domains(len(counts.events))
    if not target:
        return
    if target not in counts.events:
        found = [repr(domain) for domain, _ in counts.events.most_common(_DOMAINS_NAMED)]
        others = len(counts.events) - len(found)
        raise DecocdrError(
            f"unknown target {target!r}; the domains in the events are {', '.join(sorted(found))}"
            + (f" and {others} more" if others else "")
        )
    _refuse_respellings(target, counts.events, "event")
    if not counts.target_positives:
        raise DecocdrError(f"target {target!r} has no positive event: all are negatives")


def _refuse_respellings(target: str, domains: Iterable[str], kind: str) -> None:
    """Target rows under another spelling would pass for a local domain, unnoticed."""

    def plain(name: str) -> str:
        visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
        return visible.casefold().rstrip(".")

    for domain in sorted(domains):
        if domain != target and plain(domain) == plain(target):
            raise DecocdrError(
                f"the {kind} files have domain {domain!r} and the target is {target!r}; "
                "spell them alike, or tell them apart"
            )


def _write_shard(shard: int, logs: Logs, partitions: Partitions, run: RunFolder) -> Counts:
    events = partitions.events(shard)
    _refuse_overlong_histories(events["user_id"])
    private = device_side(events, logs.settings.repeats)
    _write(run.devices.events(shard), private)
    _write(run.cloud.events(shard), cloud_side(private, logs.target))
    repeated = Counter({"repeated events": events.height - private.height})
    return Counts(dropped=repeated) + count_users(private, logs.target)


def _refuse_overlong_histories(user_ids: pl.Series) -> None:
    if len(user_ids) > limits.USER_EVENTS:
        user_id, events = user_ids.value_counts(sort=True).row(0)
        if events > limits.USER_EVENTS:
            raise DecocdrError(
                f"user {user_id!r} has {events:,} events, and the limit is {limits.USER_EVENTS:,}; "
                "if that id stands for no user, list it in data.missing"
            )


def _write_items(
    files: Sequence[InputFile], logs: Logs, partitions: Partitions, run: RunFolder
) -> Counts:
    items, dropped = read_attributes(files, ITEMS, logs.settings.domains)
    described = Counter(dict(items["domain"].value_counts().iter_rows()))
    _refuse_respellings(logs.target, described, "item")
    catalogue = target_catalogue(items, logs.target, partitions.target_item_ids())
    _write(run.devices.items, items)
    _write(run.cloud.items, catalogue)
    return Counts(
        dropped=dropped,
        described=described,
        target_items=catalogue.height,
        undescribed_items=catalogue.height - described[logs.target],
    )


def _write_profiles(files: Sequence[InputFile], run: RunFolder) -> Counts:
    profiles, dropped = read_attributes(files, PROFILES, ())
    _write(run.cloud.profiles, profiles)
    return Counts(dropped=dropped)


def _write(file: Location, table: pl.DataFrame) -> None:
    # Row groups can follow a table's chunks, and those follow how the rows arrived.
    rows, buffer = table.rechunk().to_arrow(), pa.BufferOutputStream()
    # Twice as fast as Polars' writer, which tries a dictionary for every column of text.
    pq.write_table(rows, buffer, compression="lz4", use_dictionary=False, write_statistics=False)
    file.write_bytes(memoryview(buffer.getvalue()))
