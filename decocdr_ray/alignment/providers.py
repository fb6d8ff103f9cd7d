"""Alignment inside a run: the target is the anchor, and each local domain's provider follows it.

The anchor reads and writes `cloud/` alone. A follower reads the two files that the anchor shares
and its own domain's events, and what it publishes goes to `devices/`.
"""

from collections.abc import Iterable

import polars as pl

from decocdr_ray.alignment import files
from decocdr_ray.alignment.following import follow_anchor
from decocdr_ray.alignment.outcome import Provider
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import Timeline, export_timeline
from decocdr_ray.alignment.vectors import Vectors, train_anchor
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.aligned import COLUMN, write_values
from decocdr_ray.layout import SHARDS, CloudFolder, RunFolder

_KEY = ["domain", "item_id"]


def as_attributes(vectors: Vectors, domain: str) -> pl.DataFrame:
    """Rows of an item file. `vectors` are all of the domain's, since their mean is taken off."""
    values = write_values(vectors.centred().values)
    return pl.select(domain=pl.lit(domain), item_id=vectors.item_ids).with_columns(values)


def lead(cloud: CloudFolder, target: str, settings: AlignSettings, seed: int) -> Provider:
    """Give the target's items their vectors, and write what followers need."""
    events = pl.concat(cloud.events(shard).read_table() for shard in range(SHARDS))
    try:
        timeline = export_timeline(events, settings.min_visitors, target)
    except DecocdrError as error:
        return Provider(none_because=str(error).removeprefix(f"{target}: "))
    if not len(timeline):
        return Provider(none_because=f"no item has {settings.min_visitors} visitors")
    vectors = train_anchor(events, settings, seed)
    files.write_rows(cloud.anchor_timeline, timeline.table())
    # Only an item of the timeline can be paired, so no follower needs the others.
    files.write_vectors(cloud.anchor_vectors, {target: vectors.only(timeline.item_ids)})
    items = cloud.items.read_table().drop(COLUMN, strict=False)
    values = as_attributes(vectors, target).drop("domain")
    cloud.items.write_table(items.join(values, on="item_id", how="left", maintain_order="left"))
    return Provider(len(vectors.item_ids))


def follow(
    run: RunFolder, domain: str, settings: AlignSettings, seed: int
) -> tuple[Provider, pl.DataFrame | None]:
    """One local domain's outcome, and the attribute values that it publishes."""
    events = pl.concat(
        run.devices.events(shard).read_rows(lambda rows: rows.filter(domain=domain))
        for shard in range(SHARDS)
    )
    try:
        own = export_timeline(events, settings.min_visitors, domain)
    except DecocdrError as error:
        return Provider(none_because=str(error).removeprefix(f"{domain}: ")), None
    anchor = Timeline.of(run.cloud.anchor_timeline.read_table().rename({"timestamp": "time"}))
    (anchor_vectors,) = files.read_vectors(run.cloud.anchor_vectors).values()
    followed = follow_anchor(anchor, anchor_vectors, own, events, settings, seed)
    if followed.vectors is None:
        return Provider(none_because=followed.no_pair_because), None
    values = as_attributes(followed.vectors, domain)
    return Provider(values.height, followed.pairs.height), values


def hand_to_devices(run: RunFolder, target: str, followers: Iterable[pl.DataFrame]) -> None:
    """As apps would pass them on: with the other attributes of the items that were used."""
    anchor = run.cloud.items.read_table().select("item_id", COLUMN, domain=pl.lit(target))
    values = pl.concat([anchor, *followers], how="diagonal").drop_nulls()
    items = run.devices.items.read_table().drop(COLUMN, strict=False)
    run.devices.items.write_table(items.join(values, on=_KEY, how="full", coalesce=True).sort(_KEY))
