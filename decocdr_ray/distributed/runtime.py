"""The one way into Ray, on a laptop and on a cluster."""

import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from ray._private import ray_constants
from ray.exceptions import AuthenticationError, OutOfMemoryError

from decocdr_ray.distributed import overrides
from decocdr_ray.distributed.private import Exporter, private_ray
from decocdr_ray.distributed.quiet import ray_output_to
from decocdr_ray.errors import DecocdrError

# A variable that the caller has set wins over these.
_TUNING = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",  # every report waits for a poll; Ray's is 2 s
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process to start for every trainer
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process starves the workers
    "RAY_task_oom_retries": "8",  # Ray would never give up on a task that is too large for memory
}
_CONNECT_TIMEOUT_S = 10


@contextmanager
def ray_session(
    address: str | None = None, *, log: Path, exporter: Exporter | None = None
) -> Iterator[None]:
    """Have Ray ready inside the block, with its output appended to `log`.

    A Ray that this process is connected to already is used and left running. Otherwise this
    connects to `address` or to $RAY_ADDRESS, and with neither it starts a private Ray. The
    address "local" asks for a private Ray even if the variable is set.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    if exporter and (ray.is_initialized() or address not in (None, "", "local")):
        raise DecocdrError("a running cluster has its metrics port from `ray start`")
    tuning = {name: os.environ.get(name, value) for name, value in _TUNING.items()}
    with ExitStack() as on:
        on.enter_context(overrides.variables(tuning))
        on.enter_context(ray_output_to(log))
        if not ray.is_initialized():
            on.enter_context(_exit_on_sigterm())
            on.enter_context(overrides.kept_variables("PYTHONBREAKPOINT"))  # Ray sets it
            # Under `uv run`, Ray would upload the current folder and move the workers into it.
            on.enter_context(
                overrides.attribute(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
            )
            if address in (None, "", "local"):
                on.enter_context(private_ray(exporter))
            else:
                on.enter_context(_connection(str(address)))
            # Again: connecting has put a native handler in front, which prints a stack dump.
            on.enter_context(_exit_on_sigterm())
        try:
            yield
        except OutOfMemoryError as error:
            raise DecocdrError(f"a worker keeps running out of memory (see {log})") from error


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Unwind as Ctrl-C does, with the usual exit status, and keep Ray's own handler out."""
    terminated = False

    def terminate(*_: object) -> None:
        nonlocal terminated
        terminated = True
        sys.exit(128 + signal.SIGTERM)

    with (
        overrides.signal_handler(signal.SIGTERM, terminate),
        overrides.attribute(ray._private.utils, "set_sigterm_handler", lambda _: None),
    ):
        try:
            yield
        finally:
            if terminated:  # a waiting ray.get() swaps the exit for an error of its own
                terminate()


@contextmanager
def _connection(address: str) -> Iterator[None]:
    if "://" in address:  # a Ray Client can't see each node's free CPUs
        raise DecocdrError(
            f"{address} is a dashboard or a Ray Client: give the head node's host:port, or auto"
        )
    try:
        host, _, port = address.rpartition(":")
        if host:  # Ray would go on trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
        ray.init(address=address)
    except AuthenticationError as error:
        raise DecocdrError(
            f"the Ray cluster at {address} wants its token: set RAY_AUTH_TOKEN_PATH"
        ) from error
    except (OSError, ValueError, OverflowError) as error:
        raise DecocdrError(f"no Ray cluster answers at {address}") from error
    try:
        yield
    finally:
        ray.shutdown()
