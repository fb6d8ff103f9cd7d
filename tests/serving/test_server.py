"""A real server: Ray, HAProxy and a fitted model. Every connection is to its own ports, on
loopback."""

import asyncio
import base64
import json
import pickle
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import grpc
import httpx
import msgspec
import pytest
from ray import cloudpickle
from ray.serve._private.common import RequestMetadata, RequestProtocol, StreamingHTTPRequest
from ray.serve.generated.serve_pb2 import ASGIRequest
from ray.serve.generated.serve_pb2_grpc import ASGIServiceStub

from decocdr_ray.cloud.provider import Provider
from decocdr_ray.protocol import MAX_SLATE_SIZE, RecallRequest, Slate
from decocdr_ray.serving.guards import MAX_BODY_BYTES
from decocdr_ray.serving.signing import read_keys
from decocdr_ray.serving.slate_ids import SlateIds
from decocdr_ray.serving.tokens import mint_token

from .harness import eventually, free_port

RECALL = "/v1/recall"
BODY = {"user_id": "u1", "k": 5}


@pytest.fixture(scope="module")
def server(start_server):
    with start_server(max_replicas=1, metrics_port=free_port()) as running:
        yield running


@pytest.fixture(scope="module")
def users(cloud):
    return cloud.events(0).read_table()["user_id"].unique().sort().to_list()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def item_ids(slate):
    return [item.item_id for item in slate.items]


def unfinished_request(port, headers):
    """A connection on which a recall has been sent up to its body."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=20)
    connection.sendall(
        f"POST {RECALL} HTTP/1.1\r\nHost: test\r\nContent-Length: 99\r\n"
        f"Authorization: {headers['Authorization']}\r\n\r\n".encode()
    )
    return connection


def test_health_needs_no_token(server):
    assert server.http.get("/healthz").status_code == 200


def test_a_user_gets_the_providers_slate_under_a_signed_id(server, cloud, users):
    user = users[0]
    reply = server.http.post(
        RECALL, json={"user_id": user, "k": 20}, headers=bearer(mint_token(cloud, user))
    )
    slate = msgspec.json.decode(reply.raise_for_status().content, type=Slate)
    (expected,) = Provider.open(cloud).slates([RecallRequest(user, 20)])
    assert len(slate.items) == 20
    assert not slate.cold
    assert item_ids(slate) == item_ids(expected)

    assert not SlateIds(read_keys(cloud)).read(user, slate.slate_id).unlisted(item_ids(slate))
    assert server.http.post(RECALL, json=BODY, headers=bearer(slate.slate_id)).status_code == 401


def test_an_admin_recalls_for_anyone_even_a_stranger(server, admin):
    reply = server.http.post(RECALL, json={"user_id": "never seen", "k": 5}, headers=admin)
    assert reply.json()["cold"]
    assert len(reply.json()["items"]) == 5


def test_a_request_without_a_valid_token_is_challenged(server, cloud, keyed):
    for headers, cause in [
        ({}, "no 'Authorization"),
        ({"Authorization": f"Basic {mint_token(cloud, None)}"}, "no 'Authorization"),
        (bearer(mint_token(cloud, "u1", lifetime=timedelta(seconds=-1))), "expired"),
        (bearer(mint_token(keyed, None)), "not signed for this run"),
        (bearer(server.ray_token), "malformed"),
    ]:
        reply = server.http.post(RECALL, json=BODY, headers=headers)
        assert reply.status_code == 401
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")
        assert cause in reply.json()["error"]


def test_another_users_token_is_refused(server, cloud):
    reply = server.http.post(RECALL, json=BODY, headers=bearer(mint_token(cloud, "u2")))
    assert (reply.status_code, reply.json()) == (403, {"error": "the token is another user's"})


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b'{"user_id": "u1"', 400, "not JSON"),
        (b'{"user_id": "\xff"}', 400, "not JSON"),
        (b"[" * 10_000, 422, "object"),
        (b"{}", 422, "user_id"),
        (b'{"user_id": 1}', 422, "user_id"),
        (b'{"user_id": "u1", "k": 0}', 422, "$.k"),
        (b'{"user_id": "u1", "k": %d}' % (MAX_SLATE_SIZE + 1), 422, str(MAX_SLATE_SIZE)),
        (b'{"user_id": "u1", "top": 5}', 422, "top"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "larger"),
        ([b" " * 1024] * (MAX_BODY_BYTES // 1024 + 1), 413, "larger"),  # chunked
    ],
    ids=lambda value: repr(value)[:32],
)
def test_a_bad_body_gets_its_cause(server, admin, body, status, cause):
    reply = server.http.post(RECALL, content=body, headers=admin)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize("name", ["X-Request-Id", "X-Session-Id", "serve_multiplexed_model_id"])
def test_a_header_that_is_not_utf8_gets_its_cause(server, admin, name):
    reply = server.http.post(RECALL, json=BODY, headers={**admin, name: b"\xff"})
    assert reply.status_code == 400
    assert f"{name.lower()} is not UTF-8" in reply.json()["error"]


def test_the_longest_id_fits_haproxys_buffer_in_both_token_and_url(server, cloud):
    user_id = 512 * "\N{SUSHI}"
    headers = bearer(mint_token(cloud, user_id))
    reply = server.http.get("/v1/users", params={"user_id": user_id}, headers=headers)
    assert reply.status_code == 200


def test_prometheus_finds_the_counts_at_rays_exporter(server, admin, cloud):
    server.http.post(RECALL, json={"user_id": "never seen"}, headers=admin).raise_for_status()
    server.http.post(RECALL, json=BODY)
    token = (cloud.state / "ray.token").read_bytes().decode()
    wanted = [
        r'ray_decocdr_slates_total{.*user="cold".*} [1-9]',
        r'ray_decocdr_refusals_total{.*status="401".*} [1-9]',
        r"ray_decocdr_live_version{.*} [1-9]",
        r"ray_serve_deployment_processing_latency_ms_bucket{",
    ]
    with httpx.Client(base_url=f"http://127.0.0.1:{server.metrics_port}", trust_env=False) as http:
        assert http.get("/metrics").status_code == 401

        def exported():
            text = http.get("/metrics", headers=bearer(token)).text
            return all(re.search(pattern, text) for pattern in wanted)

        eventually(exported, every=1)


def test_a_burst_of_clients_that_give_up_harms_no_other(server, admin):
    body = json.dumps(BODY).ljust(99).encode()
    for number in range(100):
        with unfinished_request(server.port, admin) as connection:
            connection.sendall(body[: 99 if number % 2 else 50])
    assert server.http.post(RECALL, json=BODY, headers=admin).status_code == 200


def test_a_body_that_never_comes_is_given_up(server, admin):
    with unfinished_request(server.port, admin) as connection:
        assert connection.recv(1024).startswith(b"HTTP/1.1 408")


def test_other_paths_and_methods_are_refused(server, admin):
    assert server.http.get(RECALL, headers=admin).status_code == 405
    assert server.http.post("/v1/recal", json=BODY, headers=admin).status_code == 404


def test_concurrent_requests_get_their_own_answers_beside_bad_ones(server, admin, cloud, users):
    wanted = [(users[k % len(users)], k if k % 3 else 0) for k in range(1, 49)]

    def post(request):
        return server.http.post(
            RECALL, json={"user_id": request[0], "k": request[1]}, headers=admin
        )

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(post, wanted))
    for (user, k), reply in zip(wanted, replies, strict=True):
        assert reply.status_code == (200 if k else 422)
        if k:
            assert len(reply.json()["items"]) == k
            assert SlateIds(read_keys(cloud)).read(user, reply.json()["slate_id"])


@pytest.fixture(scope="module")
def exposed(server, process_tree):
    """The ports that are open on every interface, by the name of the Ray actor that has them."""
    ports = {}
    for command, port, on_loopback in process_tree(server.process.pid).listeners():
        if not on_loopback:
            ports.setdefault(command.removeprefix("ray::").split(":")[0].strip(), []).append(port)
    return ports


def test_all_ports_but_two_kinds_are_on_loopback(server, exposed, process_tree):
    tree = process_tree(server.process.pid)
    assert (server.port, True) in [listener[1:] for listener in tree.listeners()]
    replicas = sum(command.startswith("ray::ServeReplica") for command in tree.commands())
    counts = {name: len(ports) for name, ports in exposed.items()}
    assert counts == {"HAProxyManager": 1, "ServeReplica": replicas}


def test_the_metrics_port_gives_no_recall(server, exposed, admin):
    (port,) = exposed["HAProxyManager"]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        assert "haproxy_" in http.get("/metrics", headers=bearer(server.ray_token)).text
        assert http.get("/metrics").status_code == 401
        assert http.post(RECALL, json=BODY).status_code == 401
        assert http.post(RECALL, json=BODY, headers=admin).status_code == 403
        assert http.post(RECALL, json=BODY, headers=bearer(server.ray_token)).status_code == 404


def recall_over_grpc(port, *, ray_token, headers):
    """Hand a replica an HTTP request as Serve's own proxy does. Returns the status and body."""
    unsent = [pickle.dumps([{"type": "http.request", "body": json.dumps(BODY).encode()}])]

    async def receive(_):
        return unsent.pop() if unsent else await asyncio.Future()

    scope = {"type": "http", "method": "POST", "path": RECALL, "query_string": b""}
    scope["headers"] = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    request = StreamingHTTPRequest(scope, receive_asgi_messages=receive)
    metadata = RequestMetadata("1", "1", is_streaming=True, _request_protocol=RequestProtocol.HTTP)
    message = ASGIRequest(
        pickled_request_metadata=pickle.dumps(metadata),
        request_args=pickle.dumps([cloudpickle.dumps(request)]),
        request_kwargs=pickle.dumps({}),
    )
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        replies = ASGIServiceStub(channel).HandleRequestStreaming(
            message,
            metadata=[("authorization", f"Bearer {ray_token}")] if ray_token else [],
            timeout=20,
        )
        start, *body = (
            part for reply in replies for part in pickle.loads(reply.serialized_message)
        )
    return start["status"], json.loads(b"".join(part["body"] for part in body))


def test_a_replicas_grpc_port_gives_a_recall_only_with_both_tokens(server, exposed, admin, cloud):
    port = exposed["ServeReplica"][0]
    status, slate = recall_over_grpc(port, ray_token=server.ray_token, headers=admin)
    assert (status, len(slate["items"])) == (200, 5)

    assert recall_over_grpc(port, ray_token=server.ray_token, headers={})[0] == 401
    for ray_token, headers in [(None, {}), (None, admin), (mint_token(cloud, None), admin)]:
        with pytest.raises(grpc.RpcError) as caught:
            recall_over_grpc(port, ray_token=ray_token, headers=headers)
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_overload_gets_503_and_passes(server, admin):
    def first_reply(status):
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            reply = server.http.post(RECALL, json=BODY, headers=admin)
            if reply.status_code == status:
                return reply
        pytest.fail(f"no {status}")

    with ExitStack() as held:
        for _ in range(300):  # more than a replica works on and queues
            held.enter_context(unfinished_request(server.port, admin))
        time.sleep(0.5)
        refusal = first_reply(503)
        assert refusal.headers["Retry-After"] == "1"
        assert refusal.json() == {"error": "the endpoint is overloaded"}
    first_reply(200)


def test_a_second_server_comes_and_goes_beside_the_first(server, start_server, admin, process_tree):
    with start_server() as second:
        for running in (server, second):
            assert running.http.post(RECALL, json=BODY, headers=admin).status_code == 200
        tree = process_tree(second.process.pid)
        assert any("bin/haproxy" in command for command in tree.commands())
    assert tree.survivors() == []
    assert second.process.returncode == 128 + signal.SIGTERM  # it unwound to the end
    assert second.stderr.read_text() == ""
    assert server.http.post(RECALL, json=BODY, headers=admin).status_code == 200


def test_no_secret_reaches_the_log(server, admin, cloud):
    log = server.log.read_text()
    assert "ServeReplica" in log
    key = base64.b64encode(read_keys(cloud)[0].secret).decode()
    for secret in (admin["Authorization"].split()[1], server.ray_token, key):
        assert secret not in log
