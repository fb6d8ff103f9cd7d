"""The sweep beside range joins in DuckDB and Polars, on generated timelines of one year.

    python benchmarks/alignment_speed.py [--events N] [--items N] [--window S] [--only NAME...]

Each contender starts from unsorted tables in memory, in a process of its own. The counters give
the pairs that are together three times or more, and must agree. Prints Markdown.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import duckdb
import numpy as np
import polars as pl

from decocdr_ray.alignment.counting import Counts, count_together
from decocdr_ray.alignment.mining import mine_pairs
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import DAY, Timeline

LEAST = 3
# Knowing an item's previous time spares the peers a count of distinct values. Without stored
# tables and plain bounds, DuckDB picks a quadratic join in place of its range join.
QUERY = """
    create table x as select item, time - {w} as low, time + {w} as high from anchor;
    create table y as select *, lag(time, 1, 0) over (partition by item order by time) as previous
        from follower;
    select count(*), sum(together) from (
        select count(*) filter (previous < low) as together from {join}
        group by x.item, y.item having together >= {least}
    )
"""
RANGE_JOIN = "x join y on time >= low and time <= high"
SLOT_JOIN = (
    "(select *, high // (2 * {w}) - unnest([0, 1]) as slot from x) x "
    "join y on time // (2 * {w}) = slot and time >= low and time <= high"
)


def table(events: int, items: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    popularity = np.arange(1, items + 1) ** -0.8
    item = rng.choice(rng.permutation(items), events, p=popularity / popularity.sum())
    columns = {"item": item, "time": rng.integers(DAY, 366 * DAY, events)}
    return pl.DataFrame(columns).cast(pl.Int32).with_columns(item_id=pl.col("item").cast(str))


def keep_all(counts: Counts) -> np.ndarray:
    return np.ones(len(counts.together), bool)


def sweep(anchor: pl.DataFrame, follower: pl.DataFrame, window: int) -> object:
    counts = count_together(Timeline.of(anchor), Timeline.of(follower), window, LEAST, keep_all)
    return len(counts.together), int(counts.together.sum())


def mine(rule: str, anchor: pl.DataFrame, follower: pl.DataFrame, window: int) -> object:
    settings = AlignSettings.model_validate({"rule": rule, "window": window})
    return mine_pairs(Timeline.of(anchor), Timeline.of(follower), settings).height


def in_duckdb(join: str, anchor: pl.DataFrame, follower: pl.DataFrame, window: int) -> object:
    """It gets ids as integers, where the sweep has to number them."""
    with tempfile.TemporaryDirectory() as spill:
        database = duckdb.connect(config={"temp_directory": spill, "memory_limit": "8GB"})
        database.execute("set enable_progress_bar = false")
        database.register("anchor", anchor.select("item", "time").to_arrow())
        database.register("follower", follower.select("item", "time").to_arrow())
        query = QUERY.format(join=join.format(w=window), w=window, least=LEAST)
        return tuple(database.execute(query).fetchall()[0])


def in_polars(anchor: pl.DataFrame, follower: pl.DataFrame, window: int) -> object:
    at, low, high = pl.col("time"), pl.col("low"), pl.col("high")
    x = anchor.lazy().select("item", low=at - window, high=at + window)
    y = (
        follower.lazy()
        .sort(at)
        .select(at, other="item", previous=at.shift(fill_value=0).over("item"))
    )
    return (
        x.join_where(y, at >= low, at <= high)
        .group_by("item", "other")
        .agg(together=(pl.col("previous") < low).sum())
        .filter(pl.col("together") >= LEAST)
        .select(pl.len(), pl.sum("together"))
        .collect(engine="streaming")
        .row(0)
    )


COUNTERS = {
    "sweep": sweep,
    "duckdb-range": partial(in_duckdb, RANGE_JOIN),
    "duckdb-slots": partial(in_duckdb, SLOT_JOIN),
    "polars-range": in_polars,
}
CONTENDERS = COUNTERS | {rule: partial(mine, rule) for rule in ("significance", "paper")}


def timed(name: str, events: int, items: int, window: int) -> tuple[str, object]:
    tables = [table(events // 2, items, seed) for seed in (0, 1)]
    cpu, wall = time.process_time(), time.perf_counter()
    result = CONTENDERS[name](*tables, window)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"| {name} | {cpu:.1f} | {wall:.1f} | {peak:.1f} | {result} |", result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--window", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options, counts = parser.parse_args(), set()
    print("| contender | CPU s | wall s | peak GiB | result |\n|---|---|---|---|---|")
    for name in options.only:
        with ProcessPoolExecutor(1, get_context("spawn")) as alone:
            job = alone.submit(timed, name, options.events, options.items, options.window)
            line, result = job.result()
        print(line, flush=True)
        counts |= {result} if name in COUNTERS else set()
    assert len(counts) <= 1, "the counts differ"


if __name__ == "__main__":
    main()
