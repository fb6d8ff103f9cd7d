"""Opens the database, and holds the little that differs between SQLite and PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import alembic.command
import alembic.config
import alembic.util
from sqlalchemy import URL, ColumnElement, Connection, Double, Table, exc, extract, func, make_url
from sqlalchemy.dialects import postgresql, sqlite

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.settings import DATABASE_VARIABLE, ServingSettings
from decocdr_ray.serving.store.engines import postgresql_engine, sqlite_engine
from decocdr_ray.storage import Location

_MIGRATING = threading.Lock()  # Alembic keeps its state in globals
_MIGRATION_LOCK = 0xDEC0CD8
_JULIAN_DAY_OF_1970 = 2440587.5


class Unavailable(DecocdrError):
    """The database does not answer. The same call may succeed later."""


class Database:
    def __init__(self, cloud: CloudFolder, settings: ServingSettings) -> None:
        url = database_url(cloud, settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = sqlite_engine(url) if self.is_sqlite else postgresql_engine(url)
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

    def now(self) -> ColumnElement[float]:
        """Unix time by the database's clock, the only one that all machines agree on."""
        if self.is_sqlite:
            return (func.julianday("now", type_=Double) - _JULIAN_DAY_OF_1970) * 86_400
        return extract("epoch", func.clock_timestamp()).cast(Double)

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
                raise DecocdrError(
                    "the database was written by a newer decocdr-ray, or by another program"
                ) from None
            except exc.ProgrammingError as error:  # since PostgreSQL 15, a role needs a grant
                raise DecocdrError(f"cannot set up the database: {_cause(error)}") from None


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


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        passing = isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError)
        if not (passing or getattr(error, "connection_invalidated", False)):
            raise
        raise Unavailable(f"the database does not answer: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
