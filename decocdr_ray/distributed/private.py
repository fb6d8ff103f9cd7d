"""A Ray of one's own: on loopback, behind a fresh token, and gone without a trace afterwards."""

import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import ray
from ray._private import ray_constants
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node
from ray._private.services import psutil  # Ray ships its own copy

from decocdr_ray.distributed import overrides

# A socket's path may have 103 bytes, of which Ray takes about 68.
_LONGEST_PARENT_FOLDER = 20


@dataclass(frozen=True)
class Exporter:
    """Where Prometheus finds a private Ray's metrics, and Ray's token, which it needs there."""

    port: int
    token: str = field(repr=False)


@contextmanager
def short_lived_folder() -> Iterator[Path]:
    """A folder that only its owner can read, with a path short enough for Unix sockets."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_PARENT_FOLDER:
        parent = "/tmp"
    Path(parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as path:
        yield Path(path)


@contextmanager
def private_ray(exporter: Exporter | None = None) -> Iterator[None]:
    """Start a one-node Ray and connect this process to it."""
    with ExitStack() as on:
        folder = on.enter_context(short_lived_folder())
        token = folder / "token"
        token.touch(0o600)
        token.write_text(exporter.token if exporter else secrets.token_hex(32))

        # Ray keeps the first token that it saw in a process, until it is told to look again.
        on.callback(reset_auth_token_state)
        on.enter_context(overrides.variables(_safe_variables(token)))
        reset_auth_token_state()
        # Ray read this one when it was imported.
        on.enter_context(overrides.attribute(ray_constants, "ENABLE_RAY_CLUSTER", False))

        others = set(psutil.Process().children())
        try:
            # Ray opens its own folder to everyone, so it gets an inner one.
            _start(folder / "r", exporter.port if exporter else None)
        finally:  # an interrupted start leaves processes that Ray itself has lost track of
            on.callback(_stop, set(psutil.Process().children()) - others)
        on.enter_context(_lean_trainers())
        yield


def _safe_variables(token: Path) -> dict[str, str | None]:
    interfaces = [name for _, name in socket.if_nameindex()]
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means "bind loopback"
        "GLOO_SOCKET_IFNAME": "lo0" if "lo0" in interfaces else "lo",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": None,
        "RAY_AUTH_TOKEN_PATH": str(token),
        "RAY_USAGE_STATS_ENABLED": "0",
    }


def _start(folder: Path, metrics_port: int | None) -> None:
    # Even without a dashboard Ray starts the dashboard's process, for usage statistics alone.
    # With those off, it still asks three clouds' metadata addresses where it is. There is no
    # switch for that, so the process is left out. One node needs no autoscaler either.
    with (
        overrides.attribute(Node, "start_api_server", lambda *_, **__: None),
        overrides.attribute(Node, "start_monitor", lambda *_, **__: None),
    ):
        ray.init(
            address="local",
            include_dashboard=False,
            _temp_dir=str(folder),
            _metrics_export_port=metrics_port,
        )


@contextmanager
def _lean_trainers() -> Iterator[None]:
    """Drop two ways in which Ray Train tidies up a cluster that outlives its driver.

    Its cleaner actor waits 12 s for the dashboard at the end of every fit. Its Ctrl-C handler
    exits with status 0, and stays in place after the fit.
    """
    from ray.train.v2._internal.execution.callback import ControllerCallback
    from ray.train.v2.api import data_parallel_trainer as train

    with (
        overrides.attribute(train, "PlacementGroupCleanerCallback", ControllerCallback),
        overrides.attribute(train.DataParallelTrainer, "_register_sigint_handler", lambda *_: None),
    ):
        yield


def _stop(started: set[psutil.Process]) -> None:
    with (
        overrides.signal_handler(signal.SIGINT, signal.SIG_IGN),  # a second Ctrl-C must not
        overrides.signal_handler(signal.SIGTERM, signal.SIG_IGN),  # leave half a cluster behind
    ):
        # Listed first: once their parents are gone, workers can't be told from anyone else's.
        processes = set(started)
        for process in started:
            with suppress(psutil.NoSuchProcess):
                processes.update(process.children(recursive=True))
        try:
            ray.shutdown()
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(started, timeout=5)
