"""Sharding on a cluster: Ray Data runs the tasks that `data.shards` lays out.

Rows pass between the two passes through hash-partition files in the run folder. Ray's keyed
shuffle would place users by a hash of its own, and stored runs are looked up by ours.
"""

import pickle
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import ray.data
from ray.exceptions import OutOfMemoryError, WorkerCrashedError

from decocdr_ray.data.counts import Counts, ShardSummary, Task
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import write_shards
from decocdr_ray.distributed.resources import cpu_share
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder


def shard_logs(logs: Logs, run: RunFolder) -> ShardSummary:
    """Write the cloud's and the devices' shards. Ray must have been started."""
    return write_shards(logs, run, _run_on_ray)


def _run_on_ray(tasks: Sequence[Task]) -> list[Counts]:
    # The cluster already runs pickled functions; nothing pickled is stored or comes from a file.
    rows = [{"number": number, "task": pickle.dumps(task)} for number, task in enumerate(tasks)]
    blocks = ray.data.from_items(rows, override_num_blocks=len(rows))
    try:
        # Ray Data's own limit is none, so a task that always dies would be tried for ever.
        done = blocks.map(_run_task, num_cpus=cpu_share(1), max_retries=3).take_all()
    except (WorkerCrashedError, OutOfMemoryError) as error:
        raise DecocdrError("a task that shards the logs keeps dying; is memory short?") from error
    outcomes = [pickle.loads(row["outcome"]) for row in sorted(done, key=itemgetter("number"))]
    for outcome in outcomes:
        if isinstance(outcome, DecocdrError):
            raise outcome
    return outcomes


def _run_task(row: dict[str, Any]) -> dict[str, Any]:
    try:
        outcome = pickle.loads(row["task"])()
    except DecocdrError as error:
        # Raised here, it would reach the user inside a traceback, and the other tasks would
        # still be writing while the scratch files are being removed.
        outcome = error
    return {"number": row["number"], "outcome": pickle.dumps(outcome)}
