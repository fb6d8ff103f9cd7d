"""Scratch files that carry events from the tasks that read logs to those that write shards."""

import io
from dataclasses import dataclass

import polars as pl

from decocdr_ray.data.schema import EVENT, shard_of
from decocdr_ray.storage import Location


@dataclass(frozen=True)
class Partitions:
    root: Location
    batches: frozenset[str] = frozenset()
    """Those that count. Tasks that failed, or whose parts were read again, leave others."""

    def add(self, batch_name: str, events: pl.DataFrame, target: str) -> None:
        """Split a batch by user. A task that is retried overwrites its own batches by name."""
        by_shard = events.with_columns(shard=shard_of(events["user_id"])).partition_by(
            "shard", as_dict=True, include_key=False
        )
        for (shard,), part in by_shard.items():
            _write(self.root / f"events-{shard}" / batch_name, part)
        used = events.filter(pl.col("domain") == target).select("item_id").unique()
        _write(self.root / "target-items" / batch_name, used)

    def events(self, shard: int) -> pl.DataFrame:
        parts = map(_read, self._finished(self.root / f"events-{shard}"))
        return pl.concat([EVENT.to_frame(), *parts])

    def target_item_ids(self) -> pl.Series:
        ids = pl.Series("item_id", dtype=pl.String)
        for file in self._finished(self.root / "target-items"):
            # Folding keeps memory to the size of the catalogue, however long the log is.
            ids = ids.append(_read(file)["item_id"]).unique()
        return ids

    def _finished(self, folder: Location) -> list[Location]:
        return [file for file in folder.children() if file.name in self.batches]


def _write(file: Location, table: pl.DataFrame) -> None:
    buffer = io.BytesIO()
    # Not compressed: even LZ4 takes a sixth of the whole job.
    table.write_ipc(buffer, compat_level=pl.CompatLevel.oldest())
    file.write_bytes(buffer.getbuffer())


def _read(file: Location) -> pl.DataFrame:
    return pl.read_ipc(file.read_bytes())
