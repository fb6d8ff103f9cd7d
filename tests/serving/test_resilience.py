"""A real server on PostgreSQL under a bounded load, while things change and die."""

import itertools
import json
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest

from decocdr_ray import Run
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.versions import newest_version
from decocdr_ray.protocol import RecallRequest

from .harness import Caller, copy_of, eventually, ids
from .postgres import PASSWORD

LONGEST_S = 400


@pytest.fixture(scope="module")
def live(start_server, pristine, postgres, process_tree, tmp_path_factory):
    cloud, database = copy_of(pristine, tmp_path_factory.mktemp("run")), postgres.new_database()
    with (
        start_server(cloud, database=database, max_replicas=2, idle_seconds=2) as server,
        Caller(server.http.base_url, cloud) as http,
    ):

        def replicas():
            """The processes that answer on a replica's own port."""
            found = []
            for process in process_tree(server.process.pid).processes:
                with suppress(Exception):  # it may end meanwhile
                    if process.cmdline()[0].startswith("ray::ServeReplica"):
                        sockets = process.net_connections("tcp4")
                        ports = [own.laddr.port for own in sockets if own.status == "LISTEN"]
                        http.get(f"http://127.0.0.1:{min(ports)}/healthz").raise_for_status()
                        found.append(process)
            return found

        yield SimpleNamespace(
            cloud=cloud, database=database, http=http, replicas=replicas, server=server
        )


@contextmanager
def repeating(call, clients):
    """Fails if any call raises."""
    stop, deadline = threading.Event(), time.monotonic() + LONGEST_S

    def client(number):
        while not stop.wait(0.03) and time.monotonic() < deadline:
            call(number)

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client, number) for number in range(clients)]
        try:
            yield
        finally:
            stop.set()
        for own in running:
            own.result()


def slow_recall(http):
    """A phone on a poor line: it keeps a replica's place for a second, and costs no CPU."""
    body = json.dumps({"user_id": "slow", "k": 1})
    head = f"POST /v1/recall HTTP/1.1\r\nHost: test\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=120) as connection:
        connection.sendall(f"{head}Authorization: {http.headers['Authorization']}\r\n\r\n".encode())
        time.sleep(1)
        connection.sendall(body.encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_scaling_a_promotion_and_a_rollback_fail_no_request(live, other_run, user):
    http, old = live.http, newest_version(live.cloud)
    with Run(live.cloud.root.parent.path).operate(live.database) as operator:
        new = operator.publish(other_run.cloud)
    expected = {
        version: Provider.open(live.cloud, version).slates([RecallRequest(user, 10)])[0]
        for version in (old, new)
    }
    assert ids(expected[old]) != ids(expected[new])
    versions = []

    def recall(_):
        slate = http.recall(user, k=10)
        whole = expected[slate.model_version]
        assert ids(slate) == ids(whole)
        assert [item.features[4:] for item in slate.items] == [
            item.features[4:]
            for item in whole.items  # after the score, which may be rounded
        ]
        versions.append(slate.model_version)

    def settles_on(version):
        start = len(versions)
        eventually(lambda: versions[start:][-40:] == 40 * [version])

    assert len(live.replicas()) == 1
    with repeating(recall, clients=3):
        with repeating(lambda _: slow_recall(http), clients=28):
            eventually(lambda: len(live.replicas()) == 2, every=1)
            http.promote(new)
            settles_on(new)
            http.ask("POST /v1/versions/rollback")
            settles_on(old)
            assert len(live.replicas()) == 2
        eventually(lambda: len(live.replicas()) == 1, every=1)
        settles_on(old)


def test_acknowledged_feedback_is_there_once_after_a_replica_and_the_database_die(live, postgres):
    http, numbers = live.http, itertools.count()
    slates = [http.recall(f"fan {client}", k=5) for client in range(6)]
    sent, acknowledged, failures = set(), set(), []

    def send(client):
        """Half of the clients retry a failure. The others lose their event, or maybe not."""
        event = {"event_id": str(next(numbers)), "item_id": ids(slates[client])[0]}
        sent.add(event["event_id"])
        for _ in range(1 if client % 2 else 200):
            with suppress(httpx.TransportError):
                reply = http.feedback(f"fan {client}", slates[client], interactions=[event])
                if reply.status_code == 200:
                    return acknowledged.add(event["event_id"])
                assert reply.status_code in (500, 503), reply.text
            failures.append(client)
            time.sleep(0.2)
        assert client % 2
        return None

    def flows():
        before = len(acknowledged)
        eventually(lambda: len(acknowledged) > before + 60)

    with repeating(send, clients=6):
        flows()
        (replica,) = live.replicas()
        replica.suspend()  # so that requests are surely in flight
        time.sleep(0.3)
        replica.kill()
        flows()
        assert failures
        failures.clear()
        postgres.kill()
        try:
            eventually(lambda: len(failures) > 6)
        finally:
            postgres.start()
        flows()

    exports = (http.export(f"fan {client}")["interactions"] for client in range(6))
    stored = Counter(row["event_id"] for rows in exports for row in rows)
    assert set(stored.values()) == {1}
    assert acknowledged <= set(stored) <= sent
    assert PASSWORD not in live.server.log.read_text() + live.server.stderr.read_text()
