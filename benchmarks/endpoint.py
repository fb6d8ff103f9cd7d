"""HTTP recall beside two peers on Ray Serve, with one replica each. Needs `wrk`. Prints Markdown.

    python benchmarks/endpoint.py [--items N] [--users N] [--run RUN] [--seconds N]

Without --run, or if that folder is absent, a synthetic run is grown (see grown_run.py). A given
run is copied, so it stays as it is. The product checks a token per user, reads its store for every
batch and counts metrics; a third of the users have stored interactions and a report. The peers do
none of that: they look up a ready user vector, search, and return ids and scores.

Everything runs on a private Ray on loopback, and each load lasts a fixed time.
"""

import argparse
import asyncio
import itertools
import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import faiss
import httpx
import msgspec
import numpy as np
from grown_run import grow_run, user_queries_of
from ray import serve
from ray._private.services import psutil
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from decocdr_ray import Run
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.distributed.private import short_lived_folder
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.distributed.runtime import ray_session
from decocdr_ray.layout import RunFolder
from decocdr_ray.protocol import RecallRequest
from decocdr_ray.serving import server
from decocdr_ray.serving.app import SERVE_VARIABLES
from decocdr_ray.serving.batching import Batcher
from decocdr_ray.storage import Location

ASKING_USERS = 3000
CONNECTIONS = 64
SIZES = (50, 100)
SCRIPT = """
local lines, requests, at = {}, {}, 0
for line in io.lines(%r) do lines[#lines + 1] = line end
function init()
  for _, line in ipairs(lines) do
    local token, body = line:match("(%%S+) (.+)")
    local headers = {Authorization = "Bearer " .. token, ["Content-Type"] = "application/json"}
    requests[#requests + 1] = wrk.format("POST", "/v1/recall", headers, body)
  end
end
function request() at = at %% #requests + 1 return requests[at] end
"""


class Figures(NamedTuple):
    rate: float
    cpu_ms: float
    p50: float
    p99: float


class Search:
    """What both peers answer from."""

    def __init__(self, folder: Path, index: str) -> None:
        faiss.omp_set_num_threads(1)
        self._index = faiss.read_index(str(folder / index))
        self._queries = np.load(folder / "queries.npy")
        user_ids, item_ids = json.loads((folder / "ids.json").read_text())
        self._users = {user_id: row for row, user_id in enumerate(user_ids)}
        self._item_ids = np.array(item_ids, object)

    def __call__(self, user_ids: Sequence[str], k: int) -> list[list[dict]]:
        queries = self._queries[[self._users[user_id] for user_id in user_ids]]
        scores, rows = self._index.search(queries, k)
        return [
            [{"item_id": item_id, "score": score} for item_id, score in zip(*own, strict=True)]
            for own in zip(self._item_ids[rows].tolist(), scores.tolist(), strict=True)
        ]


def stock_application(folder: Path) -> serve.Application:
    import fastapi

    api = fastapi.FastAPI()

    @serve.deployment
    @serve.ingress(api)
    class Stock:
        def __init__(self) -> None:
            self._search = Search(folder, "exact.faiss")

        @api.post("/v1/recall")
        async def recall(self, wanted: dict) -> dict:
            return {"items": self._search([wanted["user_id"]], wanted["k"])[0]}

    return Stock.bind()


def tuned_application(folder: Path) -> serve.Application:
    @serve.deployment(max_ongoing_requests=128, logging_config={"enable_access_log": False})
    @serve.ingress()
    class Tuned:
        def __serve_build_asgi_app__(self) -> Starlette:
            search = Search(folder, "index.faiss")

            async def answer(batch: Sequence[RecallRequest]) -> list[list[dict]]:
                return search([wanted.user_id for wanted in batch], batch[0].k)

            batcher = Batcher(answer, largest=64, outage=ConnectionError)

            async def recall(request: Request) -> Response:
                wanted = msgspec.json.decode(await request.body(), type=RecallRequest)
                return Response(msgspec.json.encode({"items": await batcher.ask(wanted)}))

            return Starlette(routes=[Route("/v1/recall", recall, methods=["POST"])])

    return Tuned.bind()


@contextmanager
def peer(folder: Path, *, tuned: bool) -> Iterator[str]:
    (port,) = server._free_ports("127.0.0.1", 0)
    with short_lived_folder() as sockets, ray_session("local", log=folder / "peer.log"):
        variables = SERVE_VARIABLES | server._local_variables(sockets) if tuned else {}
        serve.start(
            http_options={"host": "127.0.0.1", "port": port},
            controller_options={"runtime_env": {"env_vars": variables}},
        )
        try:
            serve.run((tuned_application if tuned else stock_application)(folder))
            yield f"http://127.0.0.1:{port}"
        finally:
            serve.shutdown()


@contextmanager
def product(run: Run, tokens: dict[str, str]) -> Iterator[str]:
    options = {"max_replicas": 1, "metrics_port": 0, "database": ""}
    with run.serve(port=0, address="local", **options) as url:
        headers = {"Authorization": f"Bearer {run.admin_token()}"}
        with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
            for user_id in list(tokens)[::3]:
                slate = http.post("/v1/recall", json={"user_id": user_id, "k": 3}).json()
                used = [{"event_id": i["item_id"], "item_id": i["item_id"]} for i in slate["items"]]
                report = {"question": 0, "answer": len(user_id) % 2, "epsilon": 4}
                feedback = {"user_id": user_id, "slate_id": slate["slate_id"], "report": report}
                http.post("/v1/feedback", json=feedback | {"interactions": used}).raise_for_status()
            while http.get(f"/v1/device-model/{slate['model_version']}").status_code == 503:
                time.sleep(1)  # its export must not run during the load
        yield url


def prepare_peers(run: Run, folder: Path) -> list[str]:
    """Writes the run's index, an exact one and user vectors. Returns the users who will ask."""
    cloud = RunFolder(Location.of(run.path)).cloud
    provider, known = Provider.open(cloud), cloud.events(0).read_table()["user_id"]
    user_ids = (
        known.unique().sort().sample(fraction=1, shuffle=True, seed=0)[:ASKING_USERS].to_list()
    )
    model, index = provider.recaller.model, provider.recaller.model.retriever.index
    np.save(folder / "queries.npy", user_queries_of(provider, user_ids))
    (folder / "ids.json").write_text(json.dumps([user_ids, model.item_ids.to_list()]))
    faiss.write_index(index, str(folder / "index.faiss"))
    exact = faiss.IndexFlatIP(index.d)
    exact.add(index.reconstruct_n(0, index.ntotal))
    faiss.write_index(exact, str(folder / "exact.faiss"))
    probes = f"{index.nprobe} of {index.nlist} lists" if hasattr(index, "nprobe") else "exactly"
    print(f"{index.ntotal:,} items, searched {probes}; {len(user_ids):,} users ask.\n")
    return user_ids


def server_cpu_seconds() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def saturate(url: str, script: Path, seconds: int) -> tuple[float, float]:
    """Requests a second, and the milliseconds of CPU that all server processes spend on one."""
    before = server_cpu_seconds()
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "60s", "-s", str(script)]
    output = subprocess.check_output(["wrk", *options, url], text=True)
    spent = server_cpu_seconds() - before
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"requests failed:\n{output}")
    requests = int(re.findall(r"(\d+) requests in", output)[0])
    return float(re.findall(r"Requests/sec:\s*(\S+)", output)[0]), 1000 * spent / requests


async def latencies(url: str, requests: list[bytes], rate: float, seconds: int) -> np.ndarray:
    """Arrivals are Poisson, and each is timed from when it was due, so that a queue counts."""
    host, port = url.removeprefix("http://").split(":")
    idle = asyncio.LifoQueue()
    for _ in range(CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection(host, port))

    async def ask(request: bytes, due: float) -> float:
        reader, writer = await idle.get()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(head.decode())
        idle.put_nowait((reader, writer))
        return time.perf_counter() - due

    gaps = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds) + 1)
    asking = []
    for due, request in zip(time.perf_counter() + gaps.cumsum(), itertools.cycle(requests)):
        await asyncio.sleep(max(0, due - time.perf_counter()))
        asking.append(asyncio.create_task(ask(request, due)))
    return 1000 * np.array(await asyncio.gather(*asking))


def measure(url: str, tokens: dict[str, str], k: int, folder: Path, seconds: int) -> Figures:
    bodies = {token: json.dumps({"user_id": user_id, "k": k}) for user_id, token in tokens.items()}
    lines, script = folder / "requests.txt", folder / "load.lua"
    lines.write_text("".join(f"{token} {body}\n" for token, body in bodies.items()))
    script.write_text(SCRIPT % str(lines))
    saturate(url, script, max(2, seconds // 2))  # warms up
    time.sleep(2)  # requests that wrk left behind
    rate, cpu_ms = saturate(url, script, seconds)
    time.sleep(2)
    head = "POST /v1/recall HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\n"
    requests = [
        f"{head}Authorization: Bearer {token}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        for token, body in bodies.items()
    ]
    waits = asyncio.run(latencies(url, requests, rate / 2, seconds))
    return Figures(rate, cpu_ms, *np.percentile(waits, [50, 99]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=200_000)
    parser.add_argument("--run", type=Path, help="a run to serve, or where to keep the grown one")
    parser.add_argument("--seconds", type=int, default=15, help="of each load")
    parser.add_argument("--k", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    use_one_thread()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = options.run or folder / "grown"
        if not source.exists():
            grow_run(source, folder, items=options.items, users=options.users)
        unserved = shutil.ignore_patterns("state")
        run = Run(
            Path(shutil.copytree(source / "cloud", folder / "run/cloud", ignore=unserved)).parent
        )
        tokens = {user_id: run.token(user_id) for user_id in prepare_peers(run, folder)}
        endpoints: dict[str, Callable[[], AbstractContextManager[str]]] = {
            "decocdr": partial(product, run, tokens),
            "Serve's defaults, FastAPI, exact Faiss": partial(peer, folder, tuned=False),
            "tuned like decocdr, index search only": partial(peer, folder, tuned=True),
        }
        print(
            "| endpoint | k | requests/s | CPU ms each | p50 ms | p99 ms | decocdr's rate to it |"
        )
        print("|---|---|---|---|---|---|---|")
        ours: dict[int, float] = {}
        for label, start in endpoints.items():
            with start() as url:
                for k in options.k:
                    rate, cpu_ms, p50, p99 = measure(url, tokens, k, folder, options.seconds)
                    figures = f"{rate:.0f} | {cpu_ms:.2f} | {p50:.1f} | {p99:.1f}"
                    ratio = ours.setdefault(k, rate) / rate
                    print(f"| {label} | {k} | {figures} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
