import ipaddress
import time
from contextlib import suppress

import pytest

from .fixtures import *  # noqa: F403


@pytest.fixture(scope="session")
def ray_cluster(tmp_path_factory):
    """One private Ray for all tests that run in this process. Yields the path of its log."""
    from decocdr_ray.distributed.runtime import ray_session

    log = tmp_path_factory.mktemp("ray") / "ray.log"
    with ray_session("local", log=log):  # "local": never the cluster that $RAY_ADDRESS names
        yield log


class ProcessTree:
    """A process that a test started, with the descendants that it has at this moment."""

    def __init__(self, pid):
        from ray._private.services import psutil

        self._psutil = psutil
        root = psutil.Process(pid)
        self.processes = [root, *root.children(recursive=True)]

    def commands(self):
        return self._each(lambda process: [" ".join(process.cmdline())])

    def listeners(self):
        """(command, port, whether it is on loopback) of each listening TCP socket."""
        return self._each(
            lambda process: [
                (" ".join(process.cmdline()), socket.laddr.port, _is_loopback(socket.laddr.ip))
                for socket in process.net_connections("tcp")
                if socket.status == "LISTEN"
            ]
        )

    def survivors(self):
        time.sleep(0.2)  # a signal takes a moment
        return self._each(
            lambda process: (
                [process.cmdline()] if process.is_running() and process.status() != "zombie" else []
            )
        )

    def _each(self, describe):
        found = []
        for process in self.processes:
            with suppress(self._psutil.NoSuchProcess):
                found += describe(process)
        return found


def _is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.fixture(scope="session")
def process_tree():
    return ProcessTree
