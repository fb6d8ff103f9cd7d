"""The rows of speed.py that need a running endpoint: routes, the client and the fleet."""

import re
import secrets
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import polars as pl
import urllib3
from speed_case import DECOCDR, Case

from decocdr_ray.device.client import Device, Endpoint, Event

_REQUESTS, _CONNECTIONS = 1000, 8


def endpoint(case: Case) -> None:
    """`decocdr serve` with one replica, and all that talks to it."""
    serve = [DECOCDR, "serve", case.run.path, "--port=0", "--max-replicas=1"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            said = case.once(
                "`decocdr serve`, `Run.serve`, until it answers", server.stdout.readline
            )
            (url,) = re.findall(r"http://[^/]+", said)
            http = _Http(case, url)
            _devices_routes(case, http)
            _client(case, url)
            fleet = f"fleet run --url {url} --devices 100"
            case.command("`decocdr fleet`, `play_fleet`, 100 devices", fleet)
            _admins_routes(case, http)
        finally:
            server.terminate()
            case.once("... until it has stopped", server.wait)


class _Http:
    """With the admin's token, which has no rate limit."""

    def __init__(self, case: Case, url: str) -> None:
        self._case, self._url = case, url
        # A GET is repeated after 503, which is the answer while a device model is being exported.
        retries = urllib3.Retry(30, allowed_methods=["GET"], status_forcelist=[503])
        self._pool = urllib3.PoolManager(maxsize=_CONNECTIONS, retries=retries, timeout=300)
        self.authorize()

    def authorize(self) -> None:
        self._token = {"Authorization": f"Bearer {self._case.run.admin_token()}"}

    def ask(self, route: str, body: object = None) -> urllib3.BaseHTTPResponse:
        method, path = route.split()
        reply = self._pool.request(method, self._url + path, json=body, headers=self._token)
        if reply.status != 200:
            raise RuntimeError(f"{route} answered {reply.status}: {reply.data!r}")
        return reply

    def once(self, route: str, body: object = None, remark: str = "") -> Any:
        return self._case.once(_row(route, remark), partial(self.ask, route, body)).json()

    def often(self, route: str, body: object = None, remark: str = "") -> Any:
        return self._case.often(_row(route, remark), partial(self.ask, route, body)).json()


def _row(route: str, remark: str) -> str:
    return f"`{route.partition('?')[0]}`" + (remark and f", {remark}")


def _devices_routes(case: Case, http: _Http) -> None:
    def recall(user_id: str) -> float:
        started = time.perf_counter()
        http.ask("POST /v1/recall", {"user_id": user_id})
        return time.perf_counter() - started

    for route in ("GET /healthz", "GET /readyz", "GET /openapi.json"):
        http.often(route)
    user, users = {"user_id": case.user_ids[0]}, cycle(case.user_ids)
    slate = http.once("POST /v1/recall", user, "the first")
    case.often("`POST /v1/recall`, k = 100", lambda: recall(next(users)))
    filtered = user | {"filters": [{"attribute": "price", "max": 15}]}
    http.once("POST /v1/recall", filtered, "a new filter")
    http.often("POST /v1/recall", user | {"k": 500}, "k = 500")
    started = time.perf_counter()
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        seconds = list(pool.map(recall, islice(users, _REQUESTS)))
    rate, slow = _REQUESTS / (time.perf_counter() - started), 1000 * np.percentile(seconds, 99)
    case.note(f"`POST /v1/recall`, {_CONNECTIONS} at a time", f"{rate:.0f}/s, p99 {slow:.0f} ms")

    def click(route: str, **more: str) -> None:
        event = {"event_id": secrets.token_hex(8), "item_id": slate["items"][0]["item_id"]}
        http.ask(route, user | more | {"interactions": [event]})

    case.often(
        "`POST /v1/feedback`", partial(click, "POST /v1/feedback", slate_id=slate["slate_id"])
    )
    case.often("`POST /v1/interactions`", partial(click, "POST /v1/interactions"))
    download = partial(http.ask, f"GET /v1/device-model/{slate['model_version']}")
    case.once("`GET /v1/device-model/{version}`, the first", download)
    case.often("`GET /v1/device-model/{version}`", download)
    http.often(f"GET /v1/users?user_id={case.user_ids[0]}")
    http.once(f"DELETE /v1/users?user_id={case.user_ids[0]}")


def _admins_routes(case: Case, http: _Http) -> None:
    http.often("POST /v1/tokens", {"user_id": "u"})
    items = [{"item_id": f"new-{n}", "attributes": {"title": "jazz vinyl"}} for n in range(1000)]
    http.once("PUT /v1/items", {"items": items}, "1,000 items")
    http.often("GET /v1/items?item_id=new-0")

    cloud = case.folder / "run/cloud"
    ignored = shutil.ignore_patterns("incoming", "state")
    shutil.copytree(cloud, cloud / "incoming/next/cloud", ignore=ignored)
    http.often("GET /v1/versions")
    version = http.once("POST /v1/versions", {"name": "next"})["version"]
    http.once("POST /v1/experiment", {"challenger": version})
    http.often("GET /v1/experiment")
    http.once("DELETE /v1/experiment")
    http.once("POST /v1/versions/promote", {"version": version})
    http.once("POST /v1/versions/rollback")
    http.once("POST /v1/keys/rotate")
    http.authorize()
    http.once("POST /v1/keys/retire")


def _client(case: Case, url: str) -> None:
    local = pl.read_csv(case.logs.items).filter(domain="news").head(200)
    events = [Event(row.pop("domain"), row.pop("item_id"), row) for row in local.to_dicts()]
    with Device(case.folder / "device.db", Endpoint(url, "u", case.run.token("u"))) as device:
        case.once("`Device.record_all`, 200 items", partial(device.record_all, events))
        case.often("`Device.record`", partial(device.record, *events[0][:3]))
        case.once("`Device.recommend`, the first", device.recommend)
        best = case.often("`Device.recommend`", device.recommend)[0].item_id
        case.often("`Device.adapt`", device.adapt)
        case.often("`Device.rerank`", device.rerank)
        for name in ("explain", "skip", "click"):
            case.once(f"`Device.{name}`", partial(getattr(device, name), best))
        for name in ("flush", "report", "opt_out", "erase"):
            case.once(f"`Device.{name}`", getattr(device, name))
