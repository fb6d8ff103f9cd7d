import gzip
import hashlib
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import msgspec
import polars as pl
import pytest

from decocdr_ray.cloud.provider import open_recaller, read_users
from decocdr_ray.device.client import Device, Endpoint, Event
from decocdr_ray.layout import SHARDS
from decocdr_ray.models.bundle import make_bundle
from decocdr_ray.protocol import Feedback, RecallRequest


@pytest.fixture(scope="session")
def world(fitted_run, synthetic):
    """The fitted model, and the simulated devices' logs."""
    recaller = open_recaller(fitted_run.cloud)
    users = read_users(fitted_run.cloud, recaller.model, range(SHARDS))
    events = pl.concat(fitted_run.devices.events(shard).read_table() for shard in range(SHARDS))
    items = fitted_run.devices.items.read_table()
    attributes = {(r.pop("domain"), r.pop("item_id")): r for r in items.iter_rows(named=True)}

    def events_of(user_id):
        rows = events.filter(user_id=user_id).select("domain", "item_id", "time").rows()
        return [Event(domain, item, attributes[domain, item], time) for domain, item, time in rows]

    return SimpleNamespace(
        shared=recaller.model.shared,
        bundle=make_bundle(recaller.model.shared),
        recall=lambda user_id, k: recaller.recall(users, [user_id], k),
        events=events,
        items=items,
        attributes=attributes,
        events_of=events_of,
        target=synthetic.target,
        user=events.filter(domain=synthetic.target)["user_id"].min(),
    )


class ScriptedProvider(ThreadingHTTPServer):
    """Answers with the real model's slates, and misbehaves as a test tells it to."""

    def __init__(self, world):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.world = f"http://127.0.0.1:{self.server_port}", world
        self.bundles, self.live = {"v1": world.bundle}, "v1"
        self.requests = []  # (path, body, status)
        self.tamper = lambda slate: slate
        self.interfere = lambda path: None  # or a (status, headers, body) to answer with
        self._slate_ids = itertools.count()

    @property
    def feedback(self):
        bodies = [body for path, body, _ in self.requests if path == "/v1/feedback"]
        return [msgspec.json.decode(body, type=Feedback) for body in bodies]

    @property
    def reports(self):
        return [feedback.report for feedback in self.feedback if feedback.report]

    def answer(self, path, headers, body):
        if path == "/v1/recall":
            request = msgspec.json.decode(body, type=RecallRequest)
            slate = msgspec.structs.replace(
                self.world.recall(request.user_id, request.k).message(0),
                slate_id=f"slate-{next(self._slate_ids)}",
                model_version=self.live,
                features_version=request.model_version or self.live,
            )
            content = gzip.compress(msgspec.json.encode(self.tamper(slate)), 1)
            return 200, {"Content-Encoding": "gzip"}, content
        if path == "/v1/feedback":
            return 200, {}, b"{}"
        bundle = self.bundles[path.rpartition("/")[2]]
        etag = f'"{hashlib.sha256(bundle).hexdigest()}"'
        return (304, {}, b"") if headers["If-None-Match"] == etag else (200, {"ETag": etag}, bundle)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        reply = server.interfere(self.path) or server.answer(self.path, self.headers, body)
        status, headers, content = reply
        server.requests.append((self.path, body, status))
        if status:  # 0 hangs up
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(world):
    with ScriptedProvider(world) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def open_device(provider, world, tmp_path):
    """Opening the same name again is a restart."""
    opened = []

    def open_one(name="state.db", user=world.user, retries=0, timeout=30, **options):
        endpoint = Endpoint(provider.url, user, "token", retries=retries, timeout=timeout)
        opened.append(Device(tmp_path / name, endpoint, target=world.target, **options))
        return opened[-1]

    yield open_one
    for device in opened:
        device.close()


@pytest.fixture
def device(open_device, world):
    """A device with one user's events."""
    device = open_device()
    device.record_all(world.events_of(world.user))
    return device
