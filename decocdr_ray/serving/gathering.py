"""What a retraining learns from: the training logs, with the stored feedback and items."""

import logging

import numpy as np
import polars as pl

from decocdr_ray.cloud.filters import attribute_table, replacing
from decocdr_ray.cloud.model import DESCRIPTION_FILE, Description
from decocdr_ray.cloud.provider import open_recaller, read_device_model, read_items
from decocdr_ray.cloud.translation import Translator, typical_rows
from decocdr_ray.cloud.versions import VersionFiles
from decocdr_ray.data.schema import shard_of
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, CloudFolder
from decocdr_ray.serving.operating import Operator
from decocdr_ray.serving.store import newest, tables
from decocdr_ray.serving.store.items import items_since
from decocdr_ray.serving.store.users import user_digest

_log = logging.getLogger("decocdr_ray.retraining")


def read_description(cloud: CloudFolder, version: str) -> Description:
    return Description.from_bytes(VersionFiles(cloud, version)[DESCRIPTION_FILE])


def write_logs(operator: Operator, draft: CloudFolder, erased: dict[bytes, int]) -> pl.Series:
    """Returns the users who are in them."""
    cloud, live = operator.cloud, operator.release().live

    def kept(table: pl.DataFrame) -> pl.DataFrame:
        """An erasure removes these rows itself, unless it was cut short or a backup restored."""
        gone = [own for own in table["user_id"].unique() if erased and user_digest(own) in erased]
        return table.filter(~pl.col("user_id").is_in(pl.Series(gone, dtype=pl.String).implode()))

    items = _items(operator, live)
    draft.items.write_table(items)
    draft.profiles.write_table(profiles := kept(cloud.profiles.read_table()))
    clock, user_ids = read_description(cloud, live).clock, [profiles["user_id"]]
    newer = newest.read_newest(operator.database, tables.interactions, newest.TRAINED_EVENTS)
    newer = newer.join(items.select("item_id"), on="item_id").sort("user_id", "time", "event_id")
    # Devices whose clock was never set would stretch the new model's back to 1970.
    newer = newer.with_columns(pl.col("time").clip(lower_bound=clock.start))
    shards, positives = shard_of(newer["user_id"]), 0
    for shard in range(SHARDS):
        events = kept(cloud.events(shard).read_table())
        events = _continued(events, newer.filter(shards == shard), clock.kind)
        positives += int(events["positive"].sum())
        draft.events(shard).write_table(events)
        user_ids.append(events["user_id"].unique())
    if not positives:
        raise DecocdrError("no event is left to train on")
    return pl.concat(user_ids).unique()


def _items(operator: Operator, live: str) -> pl.DataFrame:
    """Hidden items stay, since they are part of users' histories."""
    states = [own for own in items_since(operator.database, 0)[1] if own.attributes is not None]
    newest_first = [read_items(operator.cloud, live), operator.cloud.items.read_table()]
    trained = pl.concat(newest_first, how="diagonal").unique("item_id", keep="first")
    item_ids = pl.Series("item_id", [own.item_id for own in states], pl.String)
    is_changed = pl.col("item_id").is_in(item_ids.implode())
    old = {row["item_id"]: row for row in trained.filter(is_changed).iter_rows(named=True)}
    described = [replacing(old.get(own.item_id, {}), own.attributes or {}) for own in states]
    changed = attribute_table(described, sorted({name for own in described for name in own}))
    items = pl.concat([changed.with_columns(item_ids), trained.filter(~is_changed)], how="diagonal")
    names = sorted(column.name for column in items.drop("item_id") if column.count())
    return items.sort("item_id")[["item_id", *names]]


def _continued(events: pl.DataFrame, newer: pl.DataFrame, clock: str) -> pl.DataFrame:
    """`newer` follows each user's events, on the kind of clock that those have."""
    last = events.group_by("user_id").agg(pl.col("position").max())
    position = pl.col("position").fill_null(-1) + 1 + pl.int_range(pl.len()).over("user_id")
    newer = newer.join(last, on="user_id", how="left", maintain_order="left").select(
        "user_id",
        "item_id",
        time=pl.col("time") if clock == "time" else None,
        position=position if clock == "order" else None,
        positive=True,
    )
    newer = newer.cast({name: events.schema[name] for name in newer.columns})
    return pl.concat([events, newer], how="diagonal").sort("user_id", maintain_order=True)


def write_reports(operator: Operator, draft: CloudFolder) -> bool:
    """Each in the new model's regions. Says whether there is any."""
    reports = newest.read_newest(operator.database, tables.reports, newest.REPORTS)
    model = open_recaller(draft).model
    if reports.is_empty() or not model.second_step.trust > 0:
        return False
    typical = draft.items.read_table()[typical_rows(model.retriever.by_appeal)]
    written = False
    for (version,), own in reports.group_by("model_version"):
        try:
            held = read_device_model(operator.cloud, str(version))
        except DecocdrError as error:
            _log.warning("leaving out the %d reports to %s: %s", own.height, version, error)
            continue
        written = True
        own = own.sort("user_id", "slate")["user_id", "question", "answer", "epsilon"]
        likelihoods = Translator(held, model.shared, typical).likelihoods(
            *(np.asarray(column) for column in own.drop("user_id"))
        )
        own = own.with_columns(likelihood=likelihoods, shard=shard_of(own["user_id"]))
        for (shard,), part in own.partition_by("shard", as_dict=True, include_key=False).items():
            (draft.simulated_reports(shard) / f"{version}.parquet").write_table(part)
    return written
