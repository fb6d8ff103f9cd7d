"""The sweep on a cluster: a task counts a span of time, and another adds up a block's spans."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import ray

from decocdr_ray.alignment.counting import Counts, Tally, Windows
from decocdr_ray.distributed.resources import cluster_cpus, cpu_share

_BLOCKS_PER_CPU = 2


def sweep_on_ray(tally: Tally, windows: Windows, span_meetings: int = 1 << 22) -> Iterator[Counts]:
    """Ray must have been started. Few blocks are under way at once, to bound the object store."""
    as_task = ray.remote(num_cpus=cpu_share(1))
    count: Any = as_task(Tally.count)
    screened: Any = as_task(Tally.screened)
    shared = ray.put(tally)
    under_way: deque[Any] = deque()
    for first_item, items, spans in windows.blocks(span_meetings):
        parts = [count.remote(shared, span, items) for span in spans]
        under_way.append(screened.remote(shared, first_item, *parts))
        if len(under_way) > _BLOCKS_PER_CPU * max(cluster_cpus(), 1):
            yield ray.get(under_way.popleft())
    yield from ray.get(list(under_way))
