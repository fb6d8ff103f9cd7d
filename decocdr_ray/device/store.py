"""A real device's whole state, in one SQLite file that threads and processes may share."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import msgspec
from msgspec import Struct

from decocdr_ray.device.memory import Entry
from decocdr_ray.errors import DecocdrError
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.protocol import Feedback, Slate

FORMAT = 1
_APPLICATION = int.from_bytes(b"DCDR")


class HeldModel(Struct, frozen=True):
    version: str
    etag: str
    bundle: bytes


class State(Struct):
    """To change a field, assign a new value: only such fields are written."""

    entries: tuple[Entry, ...] = ()
    model: HeldModel | None = None
    slate: Slate | None = None  # the last one, packed for `model`
    weights: bytes = b""  # MetaCDR's state as little-endian float32; empty until it has adapted
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    reported: str = ""  # the id of the last slate that took a report
    outbox: tuple[Feedback, ...] = ()
    opted_out: bool = False


_FIELDS = {field.name: field.type for field in msgspec.structs.fields(State)}


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._lock = Path(path).absolute(), threading.RLock()
        self._state, self._version = State(), None
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        with self._errors():
            self._db = sqlite3.connect(
                self._path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._prepare()
        self.read()

    def read(self) -> State:
        with self._lock, self._errors():
            (version,) = self._db.execute("PRAGMA data_version").fetchone()
            if version != self._version:  # another connection has written
                parts = dict(self._db.execute("SELECT name, value FROM state"))
                decode = msgspec.msgpack.decode
                self._state = State(**{n: decode(parts[n], type=t) for n, t in _FIELDS.items()})
                self._version = version
            return self._state

    @contextmanager
    def edit(self) -> Iterator[State]:
        """All of the block's changes are on disk when it ends, or none is."""
        with self._lock:
            with self._errors():
                self._db.execute("BEGIN IMMEDIATE")
            try:
                before = self.read()
                yield (after := copy(before))
                with self._errors():
                    self._write(after, before)
                    self._db.commit()
                self._state = after
            finally:
                self._db.rollback()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _prepare(self) -> None:
        # What is deleted is overwritten, and a commit outlasts a loss of power.
        self._db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._db.execute(f"PRAGMA application_id = {_APPLICATION}")
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
                self._db.execute("CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB)")
                self._write(State(), None)
        if self._db.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
            raise DecocdrError(f"{self._path}: is not a device's state")
        if self._db.execute("PRAGMA user_version").fetchone() != (FORMAT,):
            raise DecocdrError(f"{self._path}: this state needs a newer client")

    def _write(self, state: State, before: State | None) -> None:
        for name in _FIELDS:
            if before is None or getattr(state, name) is not getattr(before, name):
                value = msgspec.msgpack.encode(getattr(state, name))
                self._db.execute("REPLACE INTO state VALUES (?, ?)", (name, value))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """A damaged file is never replaced by a new one, which would renew the budget."""
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError, KeyError, TypeError) as error:
            raise DecocdrError(f"{self._path}: can't use this device state: {error}") from error
