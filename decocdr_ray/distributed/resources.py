"""How much CPU each worker asks for and uses."""

import time

import faiss
import ray
import torch

_RELEASE_SECONDS = 2


def cluster_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def cpu_share(workers: int) -> float:
    """One CPU each, or less if so many aren't free, because Ray would wait for them forever.

    A cluster with no CPU at all is one that scales up on demand.
    """
    if not cluster_cpus():
        return 1.0
    # The previous stage's workers give their CPUs back a moment after it ends.
    deadline = time.monotonic() + _RELEASE_SECONDS
    while (free := ray.available_resources().get("CPU", 0)) < min(workers, cluster_cpus()):
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    return min(1.0, int(100 * free / workers) / 100)


def use_one_thread() -> None:
    """The tensors are small, and results must not depend on how many cores a node has."""
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
