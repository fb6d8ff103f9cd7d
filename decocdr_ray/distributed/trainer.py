"""Runs a training function on every worker of a Ray Train group."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import ray.train
from ray.train.torch import TorchConfig, TorchTrainer

from decocdr_ray.backend import Training
from decocdr_ray.distributed.resources import cpu_share, use_one_thread
from decocdr_ray.progress import Progress
from decocdr_ray.storage import Location

_POLL_SECONDS = 0.3


def train_on_workers(
    training: Training, workers: int, scratch: Location, progress: Progress
) -> None:
    """Workers read their own shards and publish the model, so nothing large passes through here."""
    # Ray Train hands reports to its controller, never to the driver that draws the progress bar.
    done = scratch / "progress"

    def on_worker() -> None:
        use_one_thread()
        leads = ray.train.get_context().get_world_rank() == 0
        training(lambda share: done.write_bytes(str(share).encode()) if leads else None)

    done.write_bytes(b"0")
    trainer = TorchTrainer(
        on_worker,
        torch_config=TorchConfig(backend="gloo"),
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
