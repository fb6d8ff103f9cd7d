"""Connections to SQLite and PostgreSQL, set up as the store's queries assume."""

import fcntl
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext

from decocdr_ray.errors import DecocdrError

_WAIT_S = 5
_SILENCE_S = 20  # of a client within a transaction, after which it loses its locks
_READ_ONLY = "25006"
_LIMITS = {  # the URL's own values win
    "connect_timeout": str(_WAIT_S),
    "tcp_user_timeout": str(2000 * _WAIT_S),
    # Or a query that a server took before it vanished would wait two hours for its answer.
    "keepalives_idle": str(_WAIT_S),
    "keepalives_interval": "1",
}


def sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
        raise DecocdrError(
            f"serving needs SQLite 3.35 or PostgreSQL, and this Python has {sqlite3.sqlite_version}"
        )
    file = Path(str(url.database))
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": _WAIT_S})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")

    # Two processes that switch the journal at once would fail, whatever the timeout.
    with file.with_name(f"{file.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with engine.connect() as connection:
                file.chmod(0o600)
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except exc.DatabaseError as error:
            raise DecocdrError(f"{file}: {error.orig}") from None
    return engine


def postgresql_engine(url: URL) -> Engine:
    engine = create_engine(
        url.set(query={**_LIMITS, **url.query}),
        hide_parameters=True,
        pool_timeout=_WAIT_S,
        client_encoding="utf8",
        isolation_level="READ COMMITTED",  # at a stricter one, a writer fails where it should wait
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores any bytes
            raise DecocdrError(f"the database's encoding is {encoding}, and ids need UTF8")
        # Or a machine that dies would leave its users' rows locked for hours.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{_SILENCE_S}s'")
        connection.commit()

    @event.listens_for(engine, "handle_error")
    def leave_a_standby(context: ExceptionContext) -> None:
        """After a failover, open connections may still lead to the former primary."""
        if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
            context.is_disconnect = True

    return engine
