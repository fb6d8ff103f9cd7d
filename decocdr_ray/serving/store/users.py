"""Users' interactions and reports, and their export and erasure.

Every write about a user first locks that user's row, so none can slip past an erasure.
"""

import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Table, select

from decocdr_ray.protocol import Interaction, Report
from decocdr_ray.serving.slate_ids import Receipt
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.tables import exposures, interactions, reports, users

_ABOUT_A_USER = (interactions, reports, exposures)


class Entry(NamedTuple):
    """Feedback that has been checked."""

    user_id: str
    interactions: Sequence[Interaction]
    receipt: Receipt | None = None  # None for what the provider saw for itself
    report: tuple[str, Report] | None = None  # with the version whose regions it is about


def user_digest(user_id: str) -> bytes:
    return hashlib.blake2b(user_id.encode(), digest_size=16).digest()


def lock_users(
    database: Database, connection: Connection, user_ids: Iterable[str], *, changing: bool
) -> dict[str, int]:
    """Until the transaction ends. Returns how often each has been erased."""
    ids = {user_digest(user_id): user_id for user_id in user_ids}
    stamp = 1 + secrets.randbits(62) if changing else 0
    rows = [{"digest": digest, "stamp": stamp, "erasures": 0} for digest in sorted(ids)]
    insert = database.insert(users)
    kept = {"stamp": insert.excluded.stamp if changing else users.c.stamp}
    locking = insert.on_conflict_do_update(index_elements=["digest"], set_=kept)
    found = connection.execute(locking.returning(users.c.digest, users.c.erasures), rows)
    return {ids[digest]: erasures for digest, erasures in found}


def record(database: Database, entries: Sequence[Entry]) -> list[bool]:
    """False for an entry whose user has been erased since its slate was sent."""
    now, rows, taken = time.time(), defaultdict[Table, list[dict]](list), []
    with database.transaction() as connection:
        erasures = lock_users(database, connection, (e.user_id for e in entries), changing=True)
        for user_id, events, receipt, reported in entries:
            taken.append(receipt is None or receipt.erasures == erasures[user_id])
            if not taken[-1]:
                continue
            slate, arm = (receipt.nonce.hex(), receipt.arm) if receipt else (None, None)
            experiment, challenger = (arm.experiment, arm.challenger) if arm else (None, None)
            for place, event in enumerate(events):
                # Undated events keep the order in which they were listed.
                moment = now + 1e-6 * place if event.time is None else min(event.time, now)
                row = user_id, event.event_id, event.item_id, moment, slate, experiment, challenger
                rows[interactions].append(_named(interactions, row))
            if reported:
                version, report = reported
                answer = report.question, report.answer, report.epsilon
                rows[reports].append(_named(reports, (user_id, slate, version, *answer, now)))
        for table, new in rows.items():
            connection.execute(database.insert(table).on_conflict_do_nothing(), new)
    return taken


def export_user(database: Database, user_id: str) -> dict[str, list[dict]]:
    exported = {}
    with database.reading() as connection:
        for table in _ABOUT_A_USER:
            columns = [column for column in table.c if column.name != "user_id"]
            rows = connection.execute(select(*columns).where(table.c.user_id == user_id))
            exported[table.name] = [row._asdict() for row in rows]
    return exported


def erase_user(database: Database, user_id: str) -> None:
    with database.transaction() as connection:
        lock_users(database, connection, [user_id], changing=True)
        own = users.update().filter_by(digest=user_digest(user_id))
        connection.execute(own.values(erasures=users.c.erasures + 1))
        for table in _ABOUT_A_USER:
            connection.execute(table.delete().filter_by(user_id=user_id))


def erasure_counts(database: Database) -> dict[bytes, int]:
    """By the digest of each user who has ever been erased."""
    erased = select(users.c.digest, users.c.erasures).where(users.c.erasures > 0)
    with database.reading() as connection:
        return dict(connection.execute(erased).all())


def _named(table: Table, row: tuple) -> dict:
    return dict(zip(table.c.keys(), row, strict=True))
