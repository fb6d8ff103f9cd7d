import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import Interaction, Report
from decocdr_ray.serving import app
from decocdr_ray.serving.settings import ServingSettings
from decocdr_ray.serving.slate_ids import Receipt
from decocdr_ray.serving.store import engines, leases, newest, tables, users
from decocdr_ray.serving.store.database import Database, Unavailable
from decocdr_ray.serving.store.items import change_items, items_since
from decocdr_ray.serving.store.reader import UserReader
from decocdr_ray.serving.store.releases import Release

from .postgres import PASSWORD


@pytest.fixture
def opened(keyed, database):
    with closing(Database(keyed, ServingSettings(database=database))) as own:
        yield own


def test_the_migrations_give_the_declared_tables(opened):
    with opened.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_database_from_a_newer_program_is_refused(opened, keyed, database):
    with opened.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(DecocdrError, match="newer decocdr-ray"):
        Database(keyed, ServingSettings(database=database))


def test_only_the_owner_can_read_sqlites_files(keyed):
    with closing(Database(keyed, ServingSettings())):
        files = [file for file in Path(keyed.state.path).iterdir() if file.suffix != ".lock"]
        assert {file.stat().st_mode & 0o077 for file in files} == {0}


def test_a_run_on_postgresql_is_not_opened_on_sqlite_by_mistake(keyed, postgres):
    Database(keyed, ServingSettings(database=postgres.new_database())).close()
    with pytest.raises(DecocdrError, match=r"keeps its state in PostgreSQL.*DECOCDR_DATABASE_URL"):
        Database(keyed, ServingSettings())
    assert not any(PASSWORD.encode() in file.read_bytes() for file in keyed.state.children())


def test_a_bad_url_is_refused_without_its_password(keyed, postgres):
    absent = postgres.new_database().replace("/test", "/absent")
    for url in (absent, f"mysql://u:{PASSWORD}@/x", f"u:{PASSWORD}", "sqlite://"):
        settings = ServingSettings(database=url)
        with pytest.raises(DecocdrError, match="the database") as caught:
            Database(keyed, settings)
        assert PASSWORD not in f"{caught.value} {settings}"


def administer(url, statement):
    """`{}` stands for the database's name."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement.format(connection.info.dbname))


def test_any_text_is_stored_or_else_the_encoding_is_refused(keyed, postgres):
    """SQL_ASCII is what `initdb` chooses where no locale is set."""
    url = postgres.new_database("TEMPLATE template0 ENCODING SQL_ASCII")
    with closing(Database(keyed, ServingSettings(database=url))) as opened:
        change_items(opened, {}, {"寿司": True})
        assert items_since(opened, 0)[1][0].item_id == "寿司"
    url = postgres.new_database("TEMPLATE template0 ENCODING LATIN1")
    with pytest.raises(DecocdrError, match="LATIN1"):
        Database(keyed, ServingSettings(database=url))


def test_a_role_that_may_create_no_table_is_told_so(keyed, postgres):
    administer(url := postgres.new_database(), "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    administer(url, "CREATE ROLE guest LOGIN")
    with pytest.raises(DecocdrError, match="permission denied for schema public"):
        Database(keyed, ServingSettings(database=url.replace("//test:", "//guest:")))


def test_writers_wait_for_each_other_whatever_the_servers_isolation(keyed, postgres):
    url = postgres.new_database()
    administer(url, "ALTER DATABASE {} SET default_transaction_isolation = serializable")
    with closing(Database(keyed, ServingSettings(database=url))) as opened:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: change_items(opened, {}, {str(number): True}), range(40)))
        assert items_since(opened, 0)[0] == 40


def test_connections_to_a_demoted_server_are_given_up(keyed, postgres):
    with closing(Database(keyed, ServingSettings(database=postgres.new_database()))) as opened:
        with opened.reading() as connection:
            connection.exec_driver_sql("SET default_transaction_read_only = on")
        with pytest.raises(Unavailable, match="read-only"):
            users.erase_user(opened, "u")
        users.erase_user(opened, "u")


def test_a_silent_replica_does_not_keep_its_locks(keyed, postgres, monkeypatch):
    monkeypatch.setattr(engines, "_SILENCE_S", 0.5)
    with (
        closing(Database(keyed, ServingSettings(database=postgres.new_database()))) as opened,
        ThreadPoolExecutor(1) as other,
        pytest.raises(Unavailable),
        opened.transaction() as silent,
    ):
        users.lock_users(opened, silent, ["u"], changing=True)
        other.submit(users.erase_user, opened, "u").result(timeout=20)


def test_a_silent_server_is_probed_within_seconds_unless_the_url_says_otherwise(keyed, postgres):
    url = f"{postgres.new_database()}&connect_timeout=30"
    with closing(Database(keyed, ServingSettings(database=url))) as opened, opened.reading() as own:
        given = own.connection.driver_connection.info.get_parameters()
    assert (given["keepalives_idle"], given["connect_timeout"]) == ("5", "30")


def test_an_sqlite_without_returning_is_refused(keyed, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(DecocdrError, match=r"needs SQLite 3\.35"):
        Database(keyed, ServingSettings())


def test_sqlite_is_refused_across_nodes(keyed, monkeypatch):
    monkeypatch.setattr(app.ray, "nodes", lambda: [{"Alive": True}, {"Alive": False}])
    app.check_nodes(keyed, ServingSettings())
    monkeypatch.setattr(app.ray, "nodes", lambda: 2 * [{"Alive": True}])
    app.check_nodes(keyed, ServingSettings(database="postgresql:///any"))
    with pytest.raises(DecocdrError, match="SQLite cannot serve 2 nodes, because"):
        app.check_nodes(keyed, ServingSettings())


def test_a_lease_has_one_holder_and_comes_free_when_that_one_is_gone(opened):
    with leases.lease(opened, "job"):
        with pytest.raises(leases.Busy, match="another job"), leases.lease(opened, "job", wait=0):
            pass
        with opened.transaction() as connection:
            connection.execute(tables.leases.update().values(holder="dead", expires=0))
        with leases.lease(opened, "job", wait=0):
            pass


def test_a_machine_whose_clock_is_ahead_takes_no_lease_away(opened, monkeypatch):
    with leases.lease(opened, "job"):
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
        with pytest.raises(leases.Busy), leases.lease(opened, "job", wait=0):
            pass


def test_a_reader_misses_no_change_among_concurrent_writers(opened):
    found, revision, done = set(), 0, threading.Event()

    def write():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: change_items(opened, {}, {str(number): True}), range(60)))
        done.set()

    threading.Thread(target=write, daemon=True).start()
    for _ in range(20_000):
        last = done.wait(0.002)
        revision, states = items_since(opened, revision)
        found |= {state.item_id for state in states}
        if last:
            break
    assert found == set(map(str, range(60)))


def test_only_a_users_newest_rows_are_read_and_all_are_kept(opened):
    most, report = newest.RECALLED_EVENTS, ("v1", Report(0, 1, 4))
    events = [Interaction(str(n), "old" if n < 50 else "new", n) for n in range(most + 50)]
    receipts = [Receipt(bytes([n]), "v1", 0, None, b"") for n in range(40)]
    entries = [users.Entry("busy", events), *(users.Entry(u, events[:2]) for u in "ab")]
    users.record(opened, [*entries, *(users.Entry("busy", [], own, report) for own in receipts)])

    _, lately = UserReader(opened).read(["a", "busy", "b", "stranger"])
    assert lately["busy"].used == [("new", most, most + 49)]
    assert lately["busy"].reports == newest.REPORTS * [report]
    assert lately["a"].used == lately["b"].used == [("old", 2, 1)]
    assert UserReader(opened).read(["a"])[1] == {"a": lately["a"]}
    trained = newest.read_newest(opened, tables.interactions, 3)
    assert sorted(trained["time"]) == [0, 0, 1, 1, most + 47, most + 48, most + 49]
    assert len(users.export_user(opened, "busy")["interactions"]) == most + 50


def test_the_longest_ids_and_the_largest_batches_fit_the_databases_limits(opened):
    """Random text, because PostgreSQL compresses an index's row before it measures it."""
    draw = random.Random(0)

    def text(length):
        return "".join(chr(draw.randrange(0x10000, 0x110000)) for _ in range(length))

    user_ids = [text(512) for _ in range(64)]
    users.record(opened, [users.Entry(own, [Interaction(text(64), own)]) for own in user_ids])
    assert UserReader(opened).read(user_ids)[1].keys() == set(user_ids)
    change_items(opened, {text(512): {"a\0": "b\0"} for _ in range(1000)}, {})
    assert [own.attributes for own in items_since(opened, 0)[1]] == 1000 * [{"a\0": "b\0"}]
    with opened.transaction() as connection:  # as a flush of counts does after an outage
        locked = users.lock_users(opened, connection, map(str, range(22_000)), changing=False)
    assert len(locked) == 22_000


def test_promoting_the_control_ends_an_experiment():
    release = Release("v1").with_experiment("v2", 0.5).promoted("v1")
    assert (release.running, release.versions, release.earlier) == (None, {"v1"}, ())
