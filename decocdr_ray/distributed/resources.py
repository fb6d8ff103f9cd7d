"""How much CPU and GPU each worker asks for and uses."""

import time
from collections.abc import Sequence

import ray
from ray._private.state import available_resources_per_node, total_resources_per_node

from decocdr_ray.errors import DecocdrError

_RELEASE_SECONDS = 2
_SHARES = (1.0, 0.5, 0.25, 0.1)
_MOST_ON_A_GPU = 8  # each process takes some of its memory just to start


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


def gpu_shares(workers: int, *, required: bool) -> list[float]:
    """Each worker's share of a GPU, zero for those that find no room."""
    gpus = _free_gpus()
    if gpus and not _torch_finds_gpus():
        if required:
            raise DecocdrError("cluster.gpus is true, and torch finds no GPU; is it a CPU build?")
        gpus = 0
    if required and not gpus:
        if not autoscales():
            raise DecocdrError("cluster.gpus is true, and the cluster has no free GPU")
        gpus = -(-workers // _MOST_ON_A_GPU)
    if not gpus:
        return [0.0] * workers
    on_each = min(1 << (-(-workers // gpus) - 1).bit_length(), _MOST_ON_A_GPU)
    return [1 / on_each if worker < on_each * gpus else 0.0 for worker in range(workers)]


def _free_gpus() -> int:
    """Of nodes whose GPUs are all free: Ray doesn't say on which of them a free fraction lies."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        owned = {
            node: own["GPU"] for node, own in total_resources_per_node().items() if "GPU" in own
        }
        free = available_resources_per_node()
        idle = [gpus for node, gpus in owned.items() if free.get(node, {}).get("GPU") == gpus]
        if len(idle) == len(owned) or time.monotonic() > deadline:
            return int(sum(idle))
        time.sleep(0.05)


def _torch_finds_gpus() -> bool:
    return ray.get(ray.remote(num_cpus=0, num_gpus=1 / _MOST_ON_A_GPU)(use_given_gpu).remote())


def use_given_gpu() -> bool:
    import torch

    from decocdr_ray import accelerator

    if usable := bool(ray.get_gpu_ids()) and torch.cuda.is_available():
        accelerator.use("cuda")
    return usable


def use_one_thread() -> None:
    """The tensors are small, and results must not depend on how many cores a node has."""
    import faiss  # here, so that workers which only shard load neither
    import torch

    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
