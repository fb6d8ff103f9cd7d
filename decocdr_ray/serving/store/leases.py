"""Locks that hold across machines, and come free when their holder dies."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from decocdr_ray.serving.store.database import Database, Unavailable
from decocdr_ray.serving.store.tables import leases

_LIFE_S = 20


class Busy(Unavailable):
    """Something other than the database is not to be had just now. The message is for anyone."""


@contextmanager
def lease(database: Database, name: str, *, wait: float = _LIFE_S + 5) -> Iterator[None]:
    holder, deadline = secrets.token_hex(8), time.monotonic() + wait
    while not _take(database, name, holder):
        if time.monotonic() > deadline:
            raise Busy(f"another {name} is under way")
        time.sleep(0.2)
    done = threading.Event()

    def renew() -> None:
        while not done.wait(_LIFE_S / 5):
            with suppress(Unavailable):
                _take(database, name, holder)

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        with suppress(Unavailable), database.transaction() as connection:
            connection.execute(leases.delete().filter_by(name=name, holder=holder))


def _take(database: Database, name: str, holder: str) -> bool:
    now = database.now()
    claim = {"holder": holder, "expires": now + _LIFE_S}
    free = (leases.c.expires < now) | (leases.c.holder == holder)
    taking = database.insert(leases).values(name=name, **claim)
    taking = taking.on_conflict_do_update(index_elements=["name"], set_=claim, where=free)
    with database.transaction() as connection:
        return connection.execute(taking.returning(leases.c.name)).first() is not None
