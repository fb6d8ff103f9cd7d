"""Times each interface that users call, on synthetic logs of one size.

    python benchmarks/speed.py [--users N] [--items N]

Everything runs on a private Ray on loopback. The load on the endpoint is a fixed number of
requests. Prints Markdown.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl

from decocdr_ray import Run
from decocdr_ray.api.run import STAGES
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.distributed.resources import use_one_thread

DECOCDR = Path(sys.executable).with_name("decocdr")
LISTED_USERS = 2000
REQUESTS = 1600


def show(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def time_command(what: str, *arguments: object) -> None:
    started = time.perf_counter()
    subprocess.run([DECOCDR, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    show(what, f"{time.perf_counter() - started:.1f} s")


def time_endpoint(url: str, token: str, users: list[str], connections: int) -> None:
    def client(own: list[str]) -> list[float]:
        http, seconds = HTTPConnection(url.removeprefix("http://"), timeout=30), []
        for user in own:
            body = json.dumps({"user_id": user, "k": 50}).encode()
            started = time.perf_counter()
            http.request("POST", "/v1/recall", body, {"Authorization": f"Bearer {token}"})
            response = http.getresponse()
            content = response.read()
            seconds.append(time.perf_counter() - started)
            if response.status != 200:
                raise RuntimeError(f"the endpoint answered {response.status}: {content!r}")
        return seconds

    asking = [users[number % len(users)] for number in range(REQUESTS)]
    started = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        parts = list(pool.map(client, [asking[n::connections] for n in range(connections)]))
    rate = REQUESTS / (time.perf_counter() - started)
    p50, p99 = 1000 * np.percentile(np.concatenate(parts), [50, 99])
    show(
        f"HTTP recall, {connections} at a time", f"{rate:.0f}/s, p50 {p50:.1f} ms, p99 {p99:.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=3000)
    parser.add_argument("--items", type=int, default=5000, help="in each of three domains")
    options = parser.parse_args()
    use_one_thread()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = write_synthetic_logs(folder, users=options.users, items=options.items, seed=7)
        out, listed = folder / "run", folder / "listed.csv"
        users = pl.read_csv(logs.users).head(LISTED_USERS)
        users.write_csv(listed)

        show("what", f"{options.users:,} users, {options.items:,} items")
        show("---", "---")
        files = ["--events", logs.events, "--items", logs.items, "--profiles", logs.profiles]
        time_command("`decocdr fit`", "fit", *files, "--target", logs.target, "--out", out)
        run = Run(out)
        for stage, seconds in run.summary.seconds.items():
            show(f"... {stage}", f"{seconds} s")
        show("events in the log", f"{sum(run.summary.data.events.values()):,}")
        for stage in STAGES:
            arguments = ["--users", listed, "--stage", stage, "--out", folder / "lists.csv"]
            time_command(
                f"`decocdr recommend`, {stage}, {users.height:,} users",
                "recommend",
                out,
                *arguments,
            )
        time_command("`decocdr token`", "token", out, "--admin")

        user_ids = users["user_id"].to_list()
        run.recommend(user_ids[:1])
        started = time.perf_counter()
        run.recommend(user_ids[1:2])
        show(
            "`Run.recommend`, one user, model loaded",
            f"{1000 * (time.perf_counter() - started):.0f} ms",
        )

        started = time.perf_counter()
        with run.serve(port=0) as url:
            show("`Run.serve`, until it answers", f"{time.perf_counter() - started:.1f} s")
            for connections in (1, 8):
                time_endpoint(url, run.admin_token(), user_ids, connections)


if __name__ == "__main__":
    main()
