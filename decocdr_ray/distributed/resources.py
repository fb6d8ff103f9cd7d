"""How much CPU each worker asks for and uses."""

import time
from collections.abc import Sequence

import ray
from ray._private.state import available_resources_per_node

from decocdr_ray.errors import DecocdrError

_RELEASE_SECONDS = 2
_SHARES = (1.0, 0.5, 0.25, 0.1)


def cluster_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def autoscales() -> bool:
    """Ray doesn't say, so cluster.yaml marks its head. A cluster with no CPU must be one too."""
    return "autoscaling" in ray.cluster_resources() or not cluster_cpus()


def cpu_share(workers: int) -> float:
    """One CPU each, or less if so many aren't free, because Ray would wait for them forever."""
    if autoscales():
        return 1.0
    # The previous stage's workers give their CPUs back a moment after it ends.
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        free = [node.get("CPU", 0.0) for node in available_resources_per_node().values()]
        if sum(free) >= min(workers, cluster_cpus()) or time.monotonic() > deadline:
            return largest_share(workers, free)
        time.sleep(0.05)


def largest_share(workers: int, free_by_node: Sequence[float]) -> float:
    """A worker can't span nodes, so each node's free CPUs are divided apart."""
    for share in _SHARES:
        if sum(int(free / share + 1e-6) for free in free_by_node) >= workers:
            return share
    raise DecocdrError(
        f"{workers} {'workers need' if workers > 1 else 'worker needs'} at least "
        f"{workers * _SHARES[-1]:g} CPU, "
        f"and the cluster has {sum(free_by_node):g} free"
    )


def use_one_thread() -> None:
    """The tensors are small, and results must not depend on how many cores a node has."""
    import faiss  # here, so that workers which only shard load neither
    import torch

    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
