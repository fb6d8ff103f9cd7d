"""From logs to a run's shards: the one step of the product that sees both sides.

There are two passes, each a list of independent tasks. The first streams every event file into
hash partitions by user. The second sorts each partition and writes the cloud's and the devices'
shard of it, and the tables of items and profiles. Only counts come back from a task.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial

import msgspec
import polars as pl

from decocdr_ray.data.attributes import read_attributes, target_catalogue
from decocdr_ray.data.events import clean_events, cloud_side, device_side
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.partitions import Partitions
from decocdr_ray.data.schema import ITEM_KEYS, USER_KEYS
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

_DOMAINS_NAMED = 20


class ShardSummary(msgspec.Struct, frozen=True):
    """What was read. It counts local rows too, so it doesn't belong in the cloud's folder."""

    events: dict[str, int]
    """Rows kept, by domain."""
    users: int
    target_users: int
    target_items: int
    dropped: dict[str, int]
    """What was left out, by reason."""
    undescribed_items: int = 0
    """Target items that are in the events but in no item file."""
    ignored_columns: list[str] = []
    """Columns of the event files that nothing reads."""


@dataclass
class Counts:
    """One task's share of the summary."""

    events: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    target_positives: int = 0
    users: int = 0
    target_users: int = 0
    target_items: int = 0
    undescribed_items: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


Task = Callable[[], Counts]
TaskRunner = Callable[[Sequence[Task]], list[Counts]]


def write_shards_in_process(logs: Logs, run: RunFolder) -> ShardSummary:
    """The same files as a cluster writes, one task after another and without Ray."""
    return write_shards(logs, run, lambda tasks: [task() for task in tasks])


def write_shards(logs: Logs, run: RunFolder, run_tasks: TaskRunner) -> ShardSummary:
    """Write both sides' events, items and profiles. `run_tasks` may run any task twice."""
    files, target = logs.open(), logs.target
    partitions = Partitions((run.root / "partitions").draft())
    reading: list[Task] = [
        partial(_partition_file, file, number, target, partitions)
        for number, file in enumerate(files.events)
    ]
    writing: list[Task] = [
        partial(_write_items, files.items, target, partitions, run),
        partial(_write_profiles, files.profiles, run),
        *(partial(_write_shard, shard, target, partitions, run) for shard in range(SHARDS)),
    ]
    try:
        counts = sum(run_tasks(reading), Counts())
        _check_target(target, counts)
        counts = sum(run_tasks(writing), counts)
    finally:
        partitions.root.delete()
    return ShardSummary(
        events=dict(sorted(counts.events.items())),
        users=counts.users,
        target_users=counts.target_users,
        target_items=counts.target_items,
        dropped=dict(sorted(counts.dropped.items())),
        undescribed_items=counts.undescribed_items,
        ignored_columns=files.ignored_columns(),
    )


def _partition_file(file: InputFile, number: int, target: str, partitions: Partitions) -> Counts:
    counts = Counts()
    for batch, (events, dropped) in enumerate(file.read(clean_events)):
        partitions.add(f"{number}-{batch}.arrow", events, target)
        counts += Counts(
            events=Counter(dict(events["domain"].value_counts().iter_rows())),
            dropped=dropped,
            target_positives=int(((events["domain"] == target) & events["positive"]).sum()),
        )
    return counts


def _check_target(target: str, counts: Counts) -> None:
    if not counts.events:
        reasons = "".join(f"; dropped {n} {reason}" for reason, n in counts.dropped.items())
        raise DecocdrError(f"the event files hold no events{reasons}")
    if target not in counts.events:
        found = [repr(domain) for domain, _ in counts.events.most_common(_DOMAINS_NAMED)]
        others = len(counts.events) - len(found)
        raise DecocdrError(
            f"unknown target {target!r}; the domains in the events are {', '.join(sorted(found))}"
            + (f" and {others} more" if others else "")
        )
    _refuse_respellings(target, counts.events, "event")
    if not counts.target_positives:
        raise DecocdrError(f"target {target!r} has no positive event: all its labels are 0")


def _refuse_respellings(target: str, domains: Iterable[str], kind: str) -> None:
    """Target rows under another spelling would pass for a local domain, unnoticed."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().rstrip(".")

    for domain in sorted(domains):
        if domain != target and plain(domain) == plain(target):
            raise DecocdrError(
                f"the {kind} files have domain {domain!r} and the target is {target!r}; "
                "spell them alike, or tell them apart"
            )


def _write_shard(shard: int, target: str, partitions: Partitions, run: RunFolder) -> Counts:
    private = device_side(partitions.events(shard))
    shared = cloud_side(private, target)
    _write(run.devices.events(shard), private)
    _write(run.cloud.events(shard), shared)
    return Counts(users=private["user_id"].n_unique(), target_users=shared["user_id"].n_unique())


def _write_items(
    files: Sequence[InputFile], target: str, partitions: Partitions, run: RunFolder
) -> Counts:
    items, dropped = read_attributes(files, ITEM_KEYS, "items")
    _refuse_respellings(target, items["domain"].unique(), "item")
    catalogue = target_catalogue(items, target, partitions.target_item_ids())
    _write(run.devices.items, items)
    _write(run.cloud.items, catalogue)
    undescribed = catalogue.height - int((items["domain"] == target).sum())
    return Counts(dropped=dropped, target_items=catalogue.height, undescribed_items=undescribed)


def _write_profiles(files: Sequence[InputFile], run: RunFolder) -> Counts:
    profiles, dropped = read_attributes(files, USER_KEYS, "profiles")
    _write(run.cloud.profiles, profiles)
    return Counts(dropped=dropped)


def _write(file: Location, table: pl.DataFrame) -> None:
    # Row groups can follow a table's chunks, and those follow how the rows arrived.
    file.write_table(table.rechunk())
