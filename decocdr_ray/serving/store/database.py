"""Opens the database, and holds the little that differs between SQLite and PostgreSQL."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import alembic.command
import alembic.config
import alembic.util
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.settings import DATABASE_VARIABLE, ServingSettings
from decocdr_ray.storage import Location

_MIGRATING = threading.Lock()  # Alembic keeps its state in globals
_MIGRATION_LOCK = 0xDEC0CD8
_WAIT_S = 5


class Unavailable(DecocdrError):
    """The database does not answer. The same call may succeed later."""


class Database:
    def __init__(self, cloud: CloudFolder, settings: ServingSettings) -> None:
        url = database_url(cloud, settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(url) if self.is_sqlite else _postgresql_engine(url)
        self._reading = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        self._migrate()
        if not (self.is_sqlite or _marker(cloud).exists()):
            _marker(cloud).write_bytes(f"{url.host}/{url.database}".encode())

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _outages(), self._reading.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Durable once the block has ended. On SQLite it begins with its first write."""
        with _outages(), self._engine.begin() as connection:
            yield connection

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that can say what happens on a conflict."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def shred(self) -> None:
        """Leave no deleted row in SQLite's log. PostgreSQL's is its operator's."""
        if self.is_sqlite:
            with self.reading() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise Unavailable("the database is busy")

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        """Replicas start together, so each waits for the one before it."""
        config = alembic.config.Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        with _MIGRATING, self.transaction() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self.is_sqlite
                else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            )
            config.attributes["connection"] = connection
            try:
                alembic.command.upgrade(config, "head")
            except alembic.util.CommandError:
                raise DecocdrError("the database was written by a newer decocdr-ray") from None


def database_url(cloud: CloudFolder, settings: ServingSettings) -> URL:
    """An error never quotes the URL, which may hold a password."""
    if not (given := settings.database.get_secret_value()):
        if _marker(cloud).exists():
            where = _marker(cloud).read_bytes().decode()
            raise DecocdrError(
                f"this run keeps its state in PostgreSQL ({where}): set ${DATABASE_VARIABLE}"
            )
        if cloud.root.filesystem.type_name != "local":
            raise DecocdrError(
                f"SQLite needs a local run: name a PostgreSQL in ${DATABASE_VARIABLE}"
            )
        return URL.create("sqlite", database=(cloud.state / "store.sqlite").path)
    try:
        url = make_url(given)
    except (exc.ArgumentError, ValueError):
        url = URL.create("")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and Path(url.database or "").is_absolute():
        return url
    raise DecocdrError("the database URL must be postgresql://... or sqlite:////absolute/path")


def _marker(cloud: CloudFolder) -> Location:
    """Without it, a command that lacks the URL would work on an empty SQLite file, unnoticed."""
    return cloud.state / "postgresql"


def _sqlite_engine(url: URL) -> Engine:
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


def _postgresql_engine(url: URL) -> Engine:
    limits = {"connect_timeout": _WAIT_S, "tcp_user_timeout": 2000 * _WAIT_S}
    return create_engine(url, hide_parameters=True, pool_timeout=_WAIT_S, connect_args=limits)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise Unavailable(f"the database does not answer: {cause}") from None
