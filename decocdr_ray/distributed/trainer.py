"""Runs a training function on every worker of a Ray Train group."""

import ipaddress
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import ray.train
import torch.distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from decocdr_ray.backend import Training
from decocdr_ray.distributed.resources import cpu_share, use_one_thread
from decocdr_ray.errors import DecocdrError
from decocdr_ray.progress import Progress
from decocdr_ray.storage import Location

_POLL_SECONDS = 0.3


class _NoRendezvous(TorchConfig):
    """Torch's own rendezvous listens on all interfaces, so on loopback workers meet in a file."""

    @property
    def backend_cls(self) -> type[Backend]:
        return Backend


def train_on_workers(
    training: Training, workers: int, scratch: Location, progress: Progress
) -> None:
    """Workers read their own shards and publish the model, so nothing large passes through here."""
    # Ray Train hands reports to its controller, never to the driver that draws the progress bar.
    done = scratch / "progress"

    on_loopback = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback

    def on_worker() -> None:
        use_one_thread()
        rank = ray.train.get_context().get_world_rank()
        if on_loopback and workers > 1:
            meeting = torch.distributed.FileStore((scratch / "rendezvous").path, workers)
            torch.distributed.init_process_group(
                "gloo", store=meeting, rank=rank, world_size=workers
            )
        training(lambda share: None if rank else done.write_bytes(str(share).encode()))

    done.write_bytes(b"0")
    trainer = TorchTrainer(
        on_worker,
        torch_config=_NoRendezvous() if on_loopback else TorchConfig(backend="gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, resources_per_worker={"CPU": cpu_share(workers)}
        ),
        run_config=ray.train.RunConfig(
            name="decocdr", storage_path=scratch.path, storage_filesystem=scratch.filesystem
        ),
    )
    try:
        with _following(done, progress):
            trainer.fit()
    except ray.train.WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, DecocdrError):
                raise failure from None
        raise
    except SystemExit as error:
        if not error.code:  # Ray Train answers Ctrl-C by exiting as if all were well
            raise KeyboardInterrupt from None
        raise
    finally:
        scratch.delete()


@contextmanager
def _following(file: Location, progress: Progress) -> Iterator[None]:
    stop = threading.Event()

    def follow() -> None:
        while not stop.wait(_POLL_SECONDS):
            progress(float(file.read_bytes()))

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
