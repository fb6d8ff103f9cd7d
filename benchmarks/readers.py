"""CPU seconds of each reader beside Polars reading the same file.

python benchmarks/readers.py --rows 100000 10000000

`read` streams the file into the event schema. `sharding.py` times the whole job.
Polars only parses the columns that the reader uses: it checks no id and reads no date.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from decocdr_ray.data.events import clean_events
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings


class Case(NamedTuple):
    name: str
    file_name: str
    write: Callable[[Path], object]
    peer: Callable[[Path], object]
    settings: DataSettings = DataSettings()


def random_events(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    numbers = pl.DataFrame(
        {
            "user": random.integers(rows // 10, size=rows),
            "item": random.integers(rows // 10, size=rows),
            "domain": random.integers(3, size=rows),
            "timestamp": random.integers(1_600_000_000, 1_700_000_000, size=rows),
        }
    )
    return numbers.select(
        user_id=pl.format("u{}", "user"),
        item_id=pl.format("i{}", "item"),
        domain=pl.col("domain").replace_strict({0: "shop", 1: "news", 2: "places"}),
        timestamp="timestamp",
    )


def cases(events: pl.DataFrame, folder: Path) -> Iterator[Case]:
    def table(*names: str, **columns: str | pl.Expr) -> pl.LazyFrame:
        return events.lazy().select(*names, **columns)

    def time_as(format_: str) -> pl.Expr:
        return pl.from_epoch("timestamp").dt.to_string(format_)

    def ndjson(*names: str) -> Callable[[Path], object]:
        schema = {name: pl.Int64 if "time" in name.lower() else pl.String for name in names}
        return partial(pl.read_ndjson, schema=schema)

    ids, text = ("user_id", "item_id"), partial(pl.read_csv, infer_schema=False)
    yield Case("CSV", "e.csv", events.write_csv, text)
    yield Case("CSV, gzip", "e.csv.gz", partial(events.write_csv, compression="gzip"), text)
    dated = table(*ids, "domain", timestamp=time_as("%Y-%m-%dT%H:%M:%SZ"))
    yield Case("CSV, ISO times", "e.csv", dated.sink_csv, text)
    yield Case("Parquet", "e.parquet", events.write_parquet, pl.read_parquet)
    yield Case("JSON Lines", "e.jsonl", events.write_ndjson, ndjson(*events.columns))

    reviews = table(
        reviewerID="user_id",
        asin="item_id",
        overall=pl.lit(5.0),
        reviewText=pl.lit("Just what I wanted. " * 10),
        unixReviewTime="timestamp",
    )
    peer, settings = (
        ndjson("reviewerID", "asin", "unixReviewTime"),
        DataSettings(format="amazon2018"),
    )
    yield Case("Amazon reviews", "shop.json", reviews.sink_ndjson, peer, settings)

    clicks = table(*ids, click=pl.col("timestamp") % 2, gender=pl.lit(1), age=pl.lit("\\N"))
    yield Case("Tenrec", "shop.csv", clicks.sink_csv, text, DataSettings(format="tenrec"))

    tabs = partial(text, separator="\t")
    typed = table(**{f"{name}:token": name for name in ids}, **{"timestamp:float": "timestamp"})
    yield Case("RecBole", "shop.inter", partial(typed.sink_csv, separator="\t"), tabs)

    (tree := folder / "categories.csv").write_text("shop,shop,\nnews,news,\nplaces,places,\n")
    place = {name: pl.lit("40.75") for name in ("category", "lat", "lon", "offset")}
    visits = table(*ids, "domain", **place, time=time_as("%a %b %d %H:%M:%S +0000 %Y"))
    write = partial(visits.sink_csv, separator="\t", include_header=False)
    settings = DataSettings(format="foursquare", category_tree=str(tree))
    yield Case("Foursquare", "e.txt", write, partial(tabs, has_header=False), settings)


def cpu_seconds(call: Callable[[], object]) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def read(logs: Logs) -> int:
    (file,) = logs.open().events
    return sum(len(rows) for rows, _ in file.read(partial(clean_events, reading=file.reading)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000])
    parser.add_argument("--only", default="", help="the readers whose name holds this text")
    options = parser.parse_args()
    print("| reader | rows | Polars | read |\n|---|---|---|---|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for case in cases(random_events(rows), folder):
                if options.only not in case.name:
                    continue
                case.write(path := folder / case.file_name)
                logs = Logs([str(path)], [], [], "shop", case.settings)
                calls = partial(case.peer, path), partial(read, logs)
                figures = " | ".join(f"{cpu_seconds(call):.2f}" for call in calls)
                print(f"| {case.name} | {rows:,} | {figures} |", flush=True)
                path.unlink()


if __name__ == "__main__":
    main()
