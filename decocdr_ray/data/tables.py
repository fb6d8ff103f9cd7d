"""What the Python API takes as input. Tables in memory become Parquet files that workers read."""

import os
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from decocdr_ray.data.files import errors_naming
from decocdr_ray.data.sources import Source
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location


def as_sources(given: object, role_name: str, scratch: Location) -> list[Source]:
    """`given` is a path or a table, a list of them, or a mapping from domains to either."""
    sources = []
    for number, (domain, each) in enumerate(_flattened(given, None)):
        if isinstance(each, Source):
            sources.append(each)
        elif isinstance(each, str | os.PathLike):
            sources.append(Source(os.fspath(each), domain))
        else:
            label = f"{role_name}[{domain or number!r}]"
            folder = scratch / f"{role_name}-{number}"
            folder.filesystem.create_dir(folder.path)
            with errors_naming(label):
                _write(each, folder)
                if not folder.children():
                    raise DecocdrError("has no rows")
            sources.append(Source(folder.uri, domain, label))
    return sources


def _flattened(given: object, domain: str | None) -> Iterator[tuple[str | None, object]]:
    if isinstance(given, Mapping):
        for name, each in given.items():
            yield from _flattened(each, str(name))
    elif isinstance(given, list | tuple | Generator):
        for each in given:
            yield from _flattened(each, domain)
    else:
        yield domain, given


def _write(table: Any, folder: Location) -> None:
    # Told by module, so that neither pandas nor Ray has to be imported.
    library, path = type(table).__module__.partition(".")[0], (folder / "table.parquet").path
    filesystem = folder.filesystem
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        with filesystem.open_output_stream(path) as file:
            table.lazy().sink_parquet(file)
    elif library == "ray":
        table.write_parquet(folder.path, filesystem=filesystem)  # by the cluster's workers
    elif library == "pandas" and hasattr(table, "columns"):
        pq.write_table(_from_pandas(table), path, filesystem=filesystem)
    elif hasattr(table, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(table)
        with pq.ParquetWriter(path, batches.schema, filesystem=filesystem) as writer:
            for batch in batches:
                writer.write(batch)
    else:
        raise DecocdrError(
            f"is a {type(table).__name__}; expected a path, or a pandas, Polars, Arrow or Ray table"
        )


def _from_pandas(frame: Any) -> pa.Table:
    named = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    columns = [
        # Arrow would infer a type for objects from all rows, local ones included.
        pa.array(column.map(_as_text, na_action="ignore").astype("string"))
        if column.dtype == object
        else pa.array(column)
        for _, column in frame.items()
    ]
    return pa.table(columns, names=list(map(str, frame.columns)))


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(_as_text, value))
    return value.decode() if isinstance(value, bytes) else str(value)
