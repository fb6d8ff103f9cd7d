"""What the steps read and hand to each other: logs, timelines, pairs and vectors."""

import io
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import parquet

from decocdr_ray.alignment.timeline import Timeline, check_times
from decocdr_ray.alignment.vectors import Vectors
from decocdr_ray.data.events import clean_events, device_side
from decocdr_ray.data.files import errors_naming
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.opening import open_source
from decocdr_ray.data.rows import Kept, with_all_keys, with_columns, with_keys
from decocdr_ray.data.schema import EVENT, Role
from decocdr_ray.data.settings import DataSettings, Reading
from decocdr_ray.data.sources import Source
from decocdr_ray.data.times import as_seconds
from decocdr_ray.data.values import as_exact_numbers, refuse
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

FORMAT = "1"
_FORMAT_KEY = "decocdr_vectors"
_TIMELINE = Role("timeline", ("item_id", "timestamp"))
_PAIRS = Role("pairs", ("anchor_item_id", "follower_item_id"))
_TABLE_ENDINGS = (".csv", ".parquet")
# Ids in the steps' own files are as they were meant.
_VERBATIM = DataSettings(float_ids=False, totals=())


def read_domains(logs: Logs, names: Sequence[str]) -> tuple[list[pl.DataFrame], Counter[str]]:
    """Each named domain's events, and how many rows were left out or changed, by reason."""
    batches, dropped, present = [EVENT.to_frame()], Counter[str](), set[str]()
    for file in logs.open().events:
        for rows, unfit in file.read(partial(clean_events, reading=file.reading)):
            present.update(rows["domain"].unique())
            batches.append(rows.filter(pl.col("domain").is_in(names)))
            dropped += unfit
    if absent := [name for name in names if name not in present]:
        raise DecocdrError(f"no event has the domain {absent[0]!r}; found {sorted(present)[:20]}")
    events = pl.concat(batches)
    if logs.settings.repeats != "keep":
        events = device_side(events, logs.settings.repeats)
    dropped["events without a timestamp, which no timeline holds"] = events["time"].null_count()
    return [events.filter(domain=name) for name in names], +dropped


def read_timeline(sources: Sequence[Source], settings: DataSettings | None) -> Timeline:
    batches = [EVENT.to_frame().select("item_id", "time")]
    for source in sources:
        for file in open_source(source, _TIMELINE, settings or _VERBATIM)[0]:
            if "user_id" in file.selected:
                raise DecocdrError(
                    f"{file.name}: has user ids, so it is a log; `decocdr timeline` exports one "
                    "that can be shared"
                )
            batches += [rows for rows, _ in file.read(partial(_dated, reading=file.reading))]
    rows = pl.concat(batches)
    check_times(rows["time"], ", ".join(each.label or each.path for each in sources))
    return Timeline.of(rows)


def _dated(batch: pl.DataFrame, reading: Reading) -> Kept:
    rows, dropped = with_keys(with_columns(batch, ["timestamp"]), Role("timeline", ("item_id",)))
    rows = rows.select("item_id", as_seconds(rows["timestamp"], reading))
    if dropped or rows["time"].has_nulls():
        raise DecocdrError("needs both an item_id and a timestamp")
    return Kept(rows, dropped)


def read_pairs(sources: Sequence[Source], domain: str | None) -> pl.DataFrame:
    """Those of one follower, or of all. A pair without a `weight` has 1."""
    files = [file for source in sources for file in open_source(source, _PAIRS, _VERBATIM)[0]]
    batches = [rows for file in files for rows, _ in file.read(partial(_weighted, domain=domain))]
    if not sum(rows.height for rows in batches):
        raise DecocdrError(f"there is no pair to tie {domain or 'a follower'} to the anchor")
    return pl.concat(batches)


def _weighted(batch: pl.DataFrame, domain: str | None) -> Kept:
    rows, dropped = with_all_keys(with_columns(batch, ["weight"]), _PAIRS)
    if domain and "follower_domain" in rows.columns:
        rows = rows.filter(pl.col("follower_domain").cast(pl.String) == domain)
    weight = as_exact_numbers(rows["weight"]).fill_null(1)
    refuse(weight, weight <= 0, "a number above 0")
    return Kept(rows.select(*_PAIRS.keys, weight), dropped)


def check_ending(file: Location, endings: tuple[str, ...] = _TABLE_ENDINGS) -> None:
    if not file.name.lower().endswith(endings):
        raise DecocdrError(f"{file}: the name must end in {' or '.join(endings)}")


def write_rows(file: Location, rows: pl.DataFrame) -> None:
    if file.name.lower().endswith(".csv"):
        file.write_bytes(rows.write_csv().encode())
    else:
        file.write_table(rows)


def write_vectors(file: Location, by_domain: dict[str, Vectors]) -> None:
    tables = (
        pl.DataFrame({"item_id": each.item_ids, "vector": each.values}).select(
            pl.lit(domain).alias("domain"), pl.all()
        )
        for domain, each in by_domain.items()
    )
    buffer = io.BytesIO()
    pl.concat(tables).write_parquet(buffer, metadata={_FORMAT_KEY: FORMAT})
    file.write_bytes(buffer.getbuffer())


def read_vectors(file: Location) -> dict[str, Vectors]:
    if not file.exists() or file.is_folder():
        raise DecocdrError(f"{file}: no such file")
    with errors_naming(file.path):
        content = parquet.ParquetFile(pa.BufferReader(file.read_bytes()))
        if (content.metadata.metadata or {}).get(_FORMAT_KEY.encode()) != FORMAT.encode():
            raise DecocdrError(f"is not a file of item vectors in format {FORMAT}")
        table = pl.DataFrame(content.read()).select("domain", "item_id", "vector")
        kind = table["vector"].dtype
        if not (isinstance(kind, pl.Array) and kind.inner == pl.Float32 and len(kind.shape) == 1):
            raise DecocdrError("its vectors are not float32 arrays of one length")
        repeated = table.select("domain", "item_id").is_duplicated().any()
        if repeated or not np.isfinite(table["vector"].to_numpy()).all():
            raise DecocdrError("has an item twice, or a value that is not finite")
    return {
        str(domain): Vectors(rows["item_id"], rows["vector"].to_numpy())
        for (domain,), rows in table.group_by("domain", maintain_order=True)
    }
