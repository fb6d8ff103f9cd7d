"""Replicas without Ray: the real application behind a real HTTP server, on loopback."""

import secrets
import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import msgspec
import uvicorn

from decocdr_ray.layout import CloudFolder
from decocdr_ray.protocol import Slate
from decocdr_ray.serving.routes import http_application
from decocdr_ray.serving.service import Service
from decocdr_ray.serving.settings import ServingSettings
from decocdr_ray.serving.tokens import mint_token
from decocdr_ray.storage import Location


def eventually(condition, seconds=120, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} never came true"
        time.sleep(every)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def copy_of(cloud, run):
    return CloudFolder(Location.of(shutil.copytree(cloud.root.path, Path(run) / "cloud")))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ids(slate):
    return [item.item_id for item in slate.items]


class Caller(httpx.Client):
    """Calls with the admin token, unless it is given other headers."""

    def __init__(self, url, cloud):
        headers = bearer(mint_token(cloud, None))
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False)

    def ask(self, route, message=None, **query):
        """The reply to a call that must succeed."""
        reply = self.request(*route.split(), json=message, params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def recall(self, user_id, **fields):
        return msgspec.convert(self.ask("POST /v1/recall", {"user_id": user_id, **fields}), Slate)

    def feedback(self, user_id, slate, used=(), **fields):
        events = [{"event_id": secrets.token_hex(8), "item_id": item_id} for item_id in used]
        message = {"user_id": user_id, "slate_id": slate.slate_id, "interactions": events}
        return self.post("/v1/feedback", json=message | fields)

    def put_items(self, *items):
        self.ask("PUT /v1/items", {"items": items})

    def export(self, user_id):
        return self.ask("GET /v1/users", user_id=user_id)

    def promote(self, version):
        return self.ask("POST /v1/versions/promote", {"version": version})


class Site(ExitStack):
    """A run and its database, with as many replicas as a test starts."""

    def __init__(self, cloud, database):
        super().__init__()
        self.cloud, self.database = cloud, database

    def replica(self, **settings):
        return self.enter_context(self._replica({"poll_seconds": 0.1} | settings))

    def restart(self, **settings):
        self.close()
        return self.replica(**settings)

    @contextmanager
    def _replica(self, settings):
        maps = Path(self.cloud.root.parent.path) / "maps"
        service = Service(self.cloud, ServingSettings(database=self.database, **settings), maps)
        server = uvicorn.Server(uvicorn.Config(http_application(service), port=0, log_config=None))
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive(), every=0.01)
            port = server.servers[0].sockets[0].getsockname()[1]
            with Caller(f"http://127.0.0.1:{port}", self.cloud) as caller:
                caller.service, caller.operator = service, service.operator
                yield caller
        finally:
            server.should_exit = True
            thread.join()
