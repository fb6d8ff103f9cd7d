"""One Ray Train run, whose workers take on one training function after another."""

import gc
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import ray.train
import torch.distributed
from ray import cloudpickle
from ray.exceptions import RayError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.v2._internal.execution.callback import ControllerCallback
from ray.train.v2.api.config import FailureConfig, RunConfig
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from decocdr_ray.distributed.desk import Desk
from decocdr_ray.distributed.resources import autoscales, use_given_gpu, use_one_thread
from decocdr_ray.errors import DecocdrError
from decocdr_ray.progress import Progress
from decocdr_ray.storage import Location

if TYPE_CHECKING:  # the controller loads this module, and needs none of the models
    from decocdr_ray.backend import Training

_POLL_SECONDS = 0.3
_STOP_SECONDS = 30


class Trainer:
    """Workers read their own shards and publish the model, so nothing large passes through here."""

    def __init__(self, workers: int, cpus: float, gpus: float, scratch: Location) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._desk: Any = (
            ray.remote(Desk).options(num_cpus=0, scheduling_strategy=here).remote(workers)
        )
        self._scratch, self._trained, self._is_busy = scratch, 0, False
        trainer = TorchTrainer(
            partial(_work, self._desk),
            torch_config=_NoRendezvous(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers,
                use_gpu=gpus > 0,
                resources_per_worker={"CPU": 0, "GPU": gpus} if gpus else {"CPU": cpus},
                placement_strategy="SPREAD",
            ),
            run_config=RunConfig(  # type: ignore[arg-type]
                name="decocdr",
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                # Train's own retries would ask for the same CPUs, which may have left with a node.
                failure_config=FailureConfig(
                    controller_failure_limit=-1 if autoscales() else 0, max_preemption_failures=0
                ),
                callbacks=[_Introduction(self._desk)],  # type: ignore[list-item]
            ),
        )
        self._thread = ThreadPoolExecutor(1)
        self._fit = self._thread.submit(trainer.fit)

    def train(self, training: "Training", progress: Progress) -> None:
        """Raises `ray.train.TrainingFailedError` if a worker is lost. Then only `close` is left."""
        self._is_busy = True
        self._desk.post.remote(self._trained, cloudpickle.dumps(training))
        poll = partial(self._desk.share_done.remote, self._trained, _POLL_SECONDS)
        while (share := ray.get(poll())) is not None:
            if self._fit.done():
                raise _own_error(self._fit.exception()) from None
            progress(share)
        self._trained, self._is_busy = self._trained + 1, False

    def close(self) -> None:
        self._desk.post.remote(self._trained, None)
        if not self._fit.done():
            with suppress(RayError):
                controller = ray.get(self._desk.read.remote("controller"), timeout=_STOP_SECONDS)
                if self._is_busy:
                    controller.abort.remote()
                if wait([self._fit], _STOP_SECONDS).not_done:  # it is waiting for nodes
                    ray.kill(controller)
        ray.kill(self._desk)
        self._thread.shutdown()
        self._scratch.delete()


def _own_error(error: BaseException | None) -> BaseException:
    failures = (
        error.worker_failures.values() if isinstance(error, ray.train.WorkerGroupError) else ()
    )
    own = (failure for failure in failures if isinstance(failure, DecocdrError))
    return next(own, error or RuntimeError("the training workers have left"))


class _Introduction(ControllerCallback):
    """Ray Train keeps its controller to itself, and only the controller can stop the workers."""

    def __init__(self, desk: Any) -> None:
        self._desk = desk

    def after_controller_start(self, train_run_context: object) -> None:
        self._desk.post.remote("controller", ray.get_runtime_context().current_actor)


class _NoRendezvous(TorchConfig):
    """Torch's own rendezvous listens on all interfaces, even in a Ray on loopback."""

    @property
    def backend_cls(self) -> type[Backend]:
        return Backend


def _work(desk: Any) -> None:
    use_one_thread()
    use_given_gpu()
    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if workers > 1:
        store = _meet(desk, rank, workers)
        torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=workers)
    for number in count():
        if (training := ray.get(desk.read.remote(number))) is None:
            return
        cloudpickle.loads(training)(lambda share: None if rank else desk.advance.remote(share))
        gc.collect()  # the devices' turn comes next, and needs the memory
        desk.finish.remote(number)


def _meet(desk: Any, rank: int, workers: int) -> torch.distributed.Store:
    if rank:
        host, port = ray.get(desk.read.remote("store"))
        return torch.distributed.TCPStore(host, port, workers)
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family)
    port = listener.getsockname()[1]
    desk.post.remote("store", (host, port))
    return torch.distributed.TCPStore(
        host, port, workers, is_master=True, master_listen_fd=listener.detach()
    )
