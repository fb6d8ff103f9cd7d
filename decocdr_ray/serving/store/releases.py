"""Which version is live, which were before it, and which is being tried against it."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from decocdr_ray.errors import DecocdrError
from decocdr_ray.serving.slate_ids import Arm
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.tables import control


class Experiment(Struct, frozen=True):
    id: int
    control: str
    challenger: str
    share: float  # of the users, who get the challenger
    started: float
    stopped: float | None = None

    def arm_of(self, user_id: str) -> Arm:
        """The same on every replica, and drawn afresh for each experiment."""
        digest = hashlib.blake2b(f"{self.id}/{user_id}".encode(), digest_size=8).digest()
        return Arm(self.id, int.from_bytes(digest) < self.share * 2**64)


class Release(Struct, frozen=True):
    live: str
    earlier: tuple[str, ...] = ()  # the one that a rollback returns to is last
    experiments: tuple[Experiment, ...] = ()

    @property
    def running(self) -> Experiment | None:
        return next((own for own in self.experiments[-1:] if own.stopped is None), None)

    @property
    def versions(self) -> set[str]:
        return {self.live, self.running.challenger} if self.running else {self.live}

    @property
    def previous(self) -> str:
        if not self.earlier:
            raise DecocdrError(f"no version was live before {self.live}")
        return self.earlier[-1]

    def promoted(self, version: str) -> Release:
        if version == self.live:
            return self.without_experiment()
        return replace(self.without_experiment(), live=version, earlier=(*self.earlier, self.live))

    def rolled_back(self, to: str) -> Release:
        if to != self.previous:
            raise DecocdrError("the live version changed meanwhile")
        return replace(self.without_experiment(), live=to, earlier=self.earlier[:-1])

    def with_experiment(self, challenger: str, share: float) -> Release:
        if self.running:
            raise DecocdrError(f"experiment {self.running.id} is running: stop it first")
        new = Experiment(len(self.experiments) + 1, self.live, challenger, share, time.time())
        return replace(self, experiments=(*self.experiments, new))

    def without_experiment(self) -> Release:
        if not self.running:
            return self
        stopped = replace(self.running, stopped=time.time())
        return replace(self, experiments=(*self.experiments[:-1], stopped))


def read_release(database: Database, first: Callable[[], str]) -> Release:
    """`first` names the version that goes live if none ever has."""
    with database.reading() as connection:
        stored = connection.scalar(select(control.c.release))
    if stored is None:
        beginning = control.update().values(release=_encoded(Release(first())))
        with database.transaction() as connection:
            connection.execute(beginning.where(control.c.release.is_(None)))
        return read_release(database, first)
    return msgspec.json.decode(stored, type=Release)


def change_release(database: Database, change: Callable[[Release], Release]) -> Release:
    with database.transaction() as connection:
        locking = control.update().values(id=control.c.id).returning(control.c.release)
        stored = connection.execute(locking).scalar_one()
        release = change(msgspec.json.decode(stored, type=Release))
        connection.execute(control.update().values(release=_encoded(release)))
    return release


def _encoded(release: Release) -> str:
    return msgspec.json.encode(release).decode()
