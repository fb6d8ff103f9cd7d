"""Feedback, and the export and erasure of a user."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from decocdr_ray.serving.store import users as stored_users

from .harness import ids

REPORT = {"question": 0, "answer": 3, "epsilon": 4}


def test_the_next_recall_on_another_replica_reflects_feedback(site):
    first, second = site.replica(), site.replica(poll_seconds=60)
    cold = second.recall("new")
    first.feedback("new", cold, report=REPORT).raise_for_status()
    steered = second.recall("new")
    assert steered.cold
    assert ids(steered) != ids(cold)

    used = ids(steered)[:3]
    first.feedback("new", steered, used).raise_for_status()
    warm = second.recall("new", k=500)
    assert not warm.cold
    assert not set(used) & set(ids(warm))
    assert ids(site.restart().recall("new", k=500)) == ids(warm)


def test_stored_events_count_as_recent_ones_do_and_never_twice(sqlite_site, user):
    http = sqlite_site.replica()
    slate = http.recall(user)
    used = ids(slate)[10:13]
    expected = http.recall(user, recent=used).items
    http.feedback(user, slate, used).raise_for_status()
    assert http.recall(user).items == expected
    assert http.recall(user, recent=used).items == expected


def test_retries_count_once_even_at_the_same_moment_and_days_later(site, monkeypatch):
    replicas = site.replica(), site.replica()
    slate = replicas[0].recall("new")
    events = [{"event_id": f"e{n}", "item_id": item} for n, item in enumerate(ids(slate)[:4])]

    def send(number):
        reply = replicas[number % 2].feedback("new", slate, interactions=events, report=REPORT)
        return reply.status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(send, range(16))) == {200}
    before = replicas[0].export("new")
    assert (len(before["interactions"]), len(before["reports"])) == (4, 1)

    later = time.time() + 9 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    http = site.restart()
    again = http.feedback("new", slate, interactions=events, report={**REPORT, "answer": 5})
    assert again.status_code == 200
    assert http.export("new") == before


def test_feedback_must_fit_a_slate_that_this_user_was_sent(sqlite_site):
    http = sqlite_site.replica()
    slate = http.recall("new", k=5)
    unsent = ids(http.recall("new", k=6))[-1]
    for reply, cause in [
        (http.feedback("other", slate, ids(slate)), "no such slate"),
        (http.feedback("new", slate, slate_id="a.b.c"), "no such slate"),
        (http.feedback("new", slate, [ids(slate)[0], unsent]), f"{unsent!r} was not in"),
        (http.feedback("new", slate, report={**REPORT, "answer": 999}), "out of range"),
        (http.feedback("new", slate, report={**REPORT, "question": 99}), "out of range"),
        (http.feedback("new", slate, report={**REPORT, "epsilon": -1}), "epsilon"),
        (http.feedback("new", slate, report=REPORT, model_version="v99"), "no device model"),
    ]:
        assert reply.status_code == 422
        assert cause in reply.json()["error"]
    assert not any(http.export("new").values())


def test_a_report_is_kept_for_later_while_its_model_cannot_be_read(sqlite_site):
    http, manifest = sqlite_site.replica(), sqlite_site.cloud.models / "v1.json"
    slate, content = http.recall("new"), manifest.read_bytes()
    manifest.write_bytes(b"")
    assert http.feedback("new", slate, report=REPORT, model_version="v1").status_code == 503
    manifest.write_bytes(content)
    assert http.feedback("new", slate, report=REPORT, model_version="v1").status_code == 200


def test_the_provider_adds_what_it_saw_outside_any_slate(site):
    http = site.replica()
    best = ids(http.recall("new"))[0]
    events = [{"event_id": "1", "item_id": best, "time": 1e300}, {"event_id": "2", "item_id": "?"}]
    for _ in range(2):
        http.ask("POST /v1/interactions", {"user_id": "new", "interactions": events})
    assert best not in ids(http.recall("new"))
    assert [row["time"] < time.time() + 1 for row in http.export("new")["interactions"]] == 2 * [
        True
    ]


def test_an_erased_user_is_gone_from_every_replica_file_and_version(site, user):
    first, second = site.replica(), site.replica(poll_seconds=60)
    first.promote("v1")
    first.ask("POST /v1/experiment", {"challenger": "v2"})
    slate = first.recall(user)
    first.feedback(user, slate, ids(slate)[:2], report=REPORT).raise_for_status()
    assert all(first.export(user).values())
    first.recall(user)  # its count is still in memory
    assert not second.recall(user).cold
    others = site.cloud.events(0).read_table().filter(pl.col("user_id") != user)

    first.ask("DELETE /v1/users", user_id=user)
    assert first.feedback(user, slate, ids(slate)[:1]).status_code == 410  # it was still queued
    assert not any(first.export(user).values())
    assert site.cloud.events(0).read_table().equals(others)
    for file in Path(site.cloud.root.path).rglob("*.parquet"):
        table = pl.read_parquet(file)
        assert "user_id" not in table.columns or user not in table["user_id"]

    first.ask("POST /v1/versions/rollback")
    for http in (second, first, None):
        http = http or site.restart()
        assert http.recall(user).items == http.recall("stranger").items
    slate = http.recall(user)
    http.feedback(user, slate, ids(slate)[:1]).raise_for_status()  # they may begin anew
    assert not http.recall(user).cold


def test_an_erasure_leaves_no_bytes_in_sqlites_files(sqlite_site):
    def holders():
        files = Path(sqlite_site.cloud.state.path).iterdir()
        return [file.name for file in files if b"a telling name" in file.read_bytes()]

    http = sqlite_site.replica()
    slate = http.recall("a telling name")
    http.feedback("a telling name", slate, ids(slate), report=REPORT).raise_for_status()
    assert holders()
    http.ask("DELETE /v1/users", user_id="a telling name")
    assert not holders()


def test_feedback_is_not_acknowledged_unless_it_was_committed(site, monkeypatch):
    http = site.replica()
    slate = http.recall("new")
    named = stored_users._named

    def without_epsilon(table, row):  # the second insert of the transaction fails
        return named(table, row) | ({"epsilon": None} if table.name == "reports" else {})

    monkeypatch.setattr(stored_users, "_named", without_epsilon)
    assert http.feedback("new", slate, ids(slate), report=REPORT).status_code == 500
    assert not any(site.replica().export("new").values())


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_without_its_database_a_replica_says_so_and_then_recovers(site, postgres):
    http = site.replica()
    slate = http.recall("new")
    postgres.kill()
    try:
        assert http.get("/healthz").status_code == 200
        for reply in (
            http.get("/readyz"),
            http.post("/v1/recall", json={"user_id": "new"}),
            http.feedback("new", slate, ids(slate)[:1]),
        ):
            assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
            assert reply.json() == {"error": "the database does not answer"}
    finally:
        postgres.start()
    assert http.get("/readyz").status_code == 200
    assert http.feedback("new", slate, ids(slate)[:1]).status_code == 200
