"""A PostgreSQL of the tests' own, reachable through a socket in its private folder alone."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from ray._private.services import psutil

from .harness import eventually

PASSWORD = "never-in-a-log"


def _programs():
    """Debian keeps them off the path; conda-forge and Homebrew put them on it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        pytest.fail("these tests need PostgreSQL's programs: apt-get install postgresql")
    return Path(initdb).resolve().parent


class Postgres:
    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()
        self._as_owner = {"cwd": folder, "user": "nobody" if os.getuid() == 0 else None}

    @classmethod
    @contextmanager
    def started(cls):
        with tempfile.TemporaryDirectory(prefix="pg-", dir="/tmp") as folder:  # a short path
            server = cls(folder)
            if os.getuid() == 0:  # it refuses to run as root
                shutil.chown(folder, "nobody")
            initdb = [_programs() / "initdb", "data", "-U", "test", "-A", "trust", "-E", "UTF8"]
            subprocess.run(
                [*initdb, "--no-locale", "--no-sync"],
                check=True,
                stdout=subprocess.DEVNULL,
                **server._as_owner,
            )
            server.start()
            try:
                yield server
            finally:
                server._process.send_signal(signal.SIGQUIT)
                server._process.wait()

    def start(self):
        options = ["-D", "data", "-k", self._folder, "-c", "listen_addresses="]
        options += ["-c", "fsync=off"]  # what a killed process wrote is kept all the same
        self._process = subprocess.Popen(
            [_programs() / "postgres", *options], stderr=subprocess.DEVNULL, **self._as_owner
        )
        eventually(self._answers)

    def kill(self):
        """As a crash would: no process of it gets to write anything more."""
        parent = psutil.Process(self._process.pid)
        parent.suspend()
        children = parent.children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.wait()
        psutil.wait_procs(children, timeout=2)

    def new_database(self, options=""):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test:{PASSWORD}@/{name}?host={self._folder}"

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL did not start"
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
