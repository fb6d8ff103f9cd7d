"""Users' newest rows. Older ones stay stored, and cost a recall and a training nothing."""

from collections.abc import Sequence
from functools import cache

import polars as pl
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Result,
    Subquery,
    Table,
    bindparam,
    func,
    select,
    union_all,
)

from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.tables import interactions, reports

RECALLED_EVENTS = 2_000
TRAINED_EVENTS = 10_000
REPORTS = 32  # the default budget allows 8 in a lifetime


def read_newest(database: Database, table: Table, most: int) -> pl.DataFrame:
    """Of all users, `most` rows each."""
    place = func.row_number().over(partition_by=table.c.user_id, order_by=_newest_first(table))
    *columns, places = select(table, place.label("place")).subquery().c
    query = select(*columns).where(places <= most).execution_options(yield_per=100_000)
    schema = pl.Schema({column.name: column.type.python_type for column in table.c})
    with database.transaction() as connection:
        parts = [
            pl.DataFrame(list(map(tuple, part)), schema, orient="row")
            for part in connection.execute(query).partitions()
        ]
    return pl.concat([schema.to_frame(), *parts])


def recent_news(connection: Connection, user_ids: Sequence[str]) -> tuple[Result, Result]:
    """Rows of `user_id, item_id, events, last time`, and rows of `reports`; the newest first."""
    slots = 1 << (len(user_ids) - 1).bit_length()  # so that few statements are ever compiled
    padded = [*user_ids, *[None] * (slots - len(user_ids))]
    wanted = {f"user_{slot}": user_id for slot, user_id in enumerate(padded)}
    used, reported = _queries(slots)
    return connection.execute(used, wanted), connection.execute(reported, wanted)


@cache
def _queries(slots: int) -> tuple[Executable, Executable]:
    used = _of_users(interactions, slots, RECALLED_EVENTS).c
    reported = _of_users(reports, slots, REPORTS)
    last = func.max(used.time)
    return (
        select(used.user_id, used.item_id, func.count(), last)
        .group_by(used.user_id, used.item_id)
        .order_by(last.desc(), used.item_id),
        select(reported).order_by(reported.c.time.desc()),
    )


def _of_users(table: Table, slots: int, most: int) -> Subquery:
    """A walk along the index per user, which stops early. A window would read all their rows."""
    newest = select(table).order_by(*_newest_first(table)).limit(most)
    walks = (newest.where(table.c.user_id == bindparam(f"user_{slot}")) for slot in range(slots))
    return union_all(*(select(walk.subquery()) for walk in walks)).subquery()


def _newest_first(table: Table) -> list[ColumnElement]:
    _, own_key = table.primary_key
    return [table.c.time.desc(), own_key.desc()]
