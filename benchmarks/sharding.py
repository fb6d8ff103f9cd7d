"""Sharding beside Polars in one process and beside Ray's keyed repartition, on synthetic rows.

python benchmarks/sharding.py --rows 10000000

Each reads eight files, orders every user's events by time and writes Parquet. The product also
checks every value, counts users and writes the target's rows a second time. CPU seconds include
all of Ray's processes. Each method runs once on a small log first, so start-up is left out.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import ray.data
from ray._private.services import psutil
from readers import random_events

from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import write_shards_in_process
from decocdr_ray.distributed.runtime import ray_session
from decocdr_ray.distributed.sharding import shard_logs
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

FILES = 8
Method = Callable[[list[str], Path], object]


def scan(files: list[str]) -> pl.LazyFrame:
    return pl.scan_csv(files) if files[0].endswith(".csv") else pl.scan_parquet(files)


def polars_sort(files: list[str], out: Path) -> None:
    scan(files).sort("user_id", "timestamp").sink_parquet(out / "events.parquet")


def polars_group(files: list[str], out: Path) -> None:
    by_user = scan(files).group_by("user_id").agg(pl.all().sort_by("timestamp"))
    by_user.sink_parquet(out / "events.parquet")


def in_process(files: list[str], out: Path) -> None:
    write_shards_in_process(Logs(files, [], [], "shop"), RunFolder(Location.of(out)))


def on_ray(files: list[str], out: Path) -> None:
    shard_logs(Logs(files, [], [], "shop"), RunFolder(Location.of(out)))


def keyed_repartition(files: list[str], out: Path) -> None:
    def ordered(block: pa.Table) -> pa.Table:
        return pl.DataFrame(block).sort("user_id", "timestamp", multithreaded=False).to_arrow()

    read = ray.data.read_csv if files[0].endswith(".csv") else ray.data.read_parquet
    by_user = read(files).repartition(SHARDS, keys=["user_id"])
    by_user.map_batches(ordered, batch_size=None, batch_format="pyarrow").write_parquet(str(out))


def cpu_seconds(call: Callable[[], object]) -> float:
    """Of this process and its descendants. They are polled, because Ray ends workers at any time
    and doesn't keep their figures."""

    def used() -> dict[int, float]:
        seconds = {}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                seconds[process.pid] = sum(process.cpu_times()[:2])
        # Less the polling, which this thread does.
        return seconds | {0: time.process_time() - time.thread_time()}

    before = latest = used()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(call)
        while wait([running], timeout=0.2).not_done:
            latest = latest | used()
        running.result()
    return sum((latest | used()).values()) - sum(before.values())


def write_log(rows: int, folder: Path, format_: str) -> list[str]:
    files = [str(folder / f"{rows}-{number}.{format_}") for number in range(FILES)]
    for file, part in zip(files, random_events(rows).iter_slices(-(-rows // FILES)), strict=True):
        getattr(part, f"write_{format_}")(file)
    return files


def measure(methods: dict[str, Method], logs: list[list[str]], out: Path) -> None:
    for name, method in methods.items():
        for files in logs:
            out.mkdir()
            started = time.perf_counter()
            cpu = cpu_seconds(partial(method, files, out))
            figures = f"{cpu:.1f} | {time.perf_counter() - started:.1f}"
            shutil.rmtree(out)
        print(f"| {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--format", choices=("csv", "parquet"), default="csv")
    parser.add_argument("--only", choices=("alone", "ray"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = [write_log(rows, folder, options.format) for rows in (8000, options.rows)]
        print("| method | CPU s | wall s |\n|---|---|---|")
        alone = {
            "Polars, sort": polars_sort,
            "Polars, group by user": polars_group,
            "sharding in one process": in_process,
        }
        if options.only != "ray":
            measure(alone, logs, folder / "out")
        if options.only != "alone":
            with ray_session("local", log=folder / "ray.log"):
                cluster = {"sharding on Ray": on_ray, "Ray's keyed repartition": keyed_repartition}
                measure(cluster, logs, folder / "out")


if __name__ == "__main__":
    main()
