"""A new version from the training logs plus the stored feedback and items, less erased users."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from decocdr_ray.cloud.filters import attribute_table
from decocdr_ray.cloud.model import DESCRIPTION_FILE, Description
from decocdr_ray.cloud.provider import open_recaller, read_device_model, read_items
from decocdr_ray.cloud.training.first_step import train_first_step
from decocdr_ray.cloud.training.second_step import train_second_step
from decocdr_ray.cloud.translation import Translator, typical_rows
from decocdr_ray.cloud.versions import VersionFiles
from decocdr_ray.config import Settings
from decocdr_ray.data.schema import shard_of
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, CloudFolder
from decocdr_ray.progress import Progress, Stages
from decocdr_ray.serving.bundles import stored_bundle
from decocdr_ray.serving.operating import Operator
from decocdr_ray.serving.store import tables
from decocdr_ray.serving.store.items import items_since
from decocdr_ray.serving.store.leases import lease
from decocdr_ray.serving.store.users import erased_digests, read_whole, user_digest

Train = Callable[[Callable[[Progress], None], Progress], None]  # as `Backend.train`


def retrain(operator: Operator, train: Train, settings: Settings, seed: int, stages: Stages) -> str:
    """Returns the version, which is published and not yet live."""
    database, draft = operator.database, operator.cloud.retraining
    with lease(database, "retraining"):
        try:
            draft.root.delete()
            progress = stages("Gathering the feedback")
            # An erasure meanwhile waits, and then finds the copies too.
            with lease(database, "erasure"):
                _write_logs(operator, draft)
            progress(1)
            train(partial(train_first_step, draft, settings, seed), stages("First step"))
            with lease(database, "erasure"):
                reported = _write_reports(operator, draft)
            if reported:
                train(partial(train_second_step, draft, settings, seed), stages("Second step"))
            progress = stages("Publishing")
            version = operator.publish(draft, "retrained")
        finally:
            draft.root.delete()
    stored_bundle(operator.cloud, database, version)
    progress(1)
    return version


def _write_logs(operator: Operator, draft: CloudFolder) -> None:
    cloud, live = operator.cloud, operator.release().live
    erased = erased_digests(operator.database)

    def kept(table: pl.DataFrame) -> pl.DataFrame:
        """An erasure removes these rows itself, unless it was cut short or a backup restored."""
        gone = [own for own in table["user_id"].unique() if erased and user_digest(own) in erased]
        return table.filter(~pl.col("user_id").is_in(pl.Series(gone, dtype=pl.String).implode()))

    items = _items(operator, live)
    draft.items.write_table(items)
    draft.profiles.write_table(kept(cloud.profiles.read_table()))
    clock = Description.from_bytes(VersionFiles(cloud, live)[DESCRIPTION_FILE]).clock
    newer = read_whole(operator.database, tables.interactions)
    newer = newer.join(items.select("item_id"), on="item_id").sort("user_id", "time", "event_id")
    shards, positives = shard_of(newer["user_id"]), 0
    for shard in range(SHARDS):
        events = kept(cloud.events(shard).read_table())
        events = _continued(events, newer.filter(shards == shard), clock.kind)
        positives += int(events["positive"].sum())
        draft.events(shard).write_table(events)
    if not positives:
        raise DecocdrError("no event is left to train on")


def _items(operator: Operator, live: str) -> pl.DataFrame:
    """Hidden items stay, since they are part of users' histories."""
    states = [own for own in items_since(operator.database, 0)[1] if own.attributes is not None]
    described = [own.attributes or {} for own in states]
    changed = attribute_table(described, sorted({name for own in described for name in own}))
    changed = changed.with_columns(pl.Series("item_id", [s.item_id for s in states], pl.String))
    newest_first = [changed, read_items(operator.cloud, live), operator.cloud.items.read_table()]
    items = pl.concat(newest_first, how="diagonal").unique("item_id", keep="first")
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


def _write_reports(operator: Operator, draft: CloudFolder) -> bool:
    """Each in the new model's regions. Says whether there is any."""
    reports = read_whole(operator.database, tables.reports)
    model = open_recaller(draft).model
    if reports.is_empty() or not model.second_step.trust > 0:
        return False
    typical = draft.items.read_table()[typical_rows(model.retriever.by_appeal)]
    for (version,), own in reports.group_by("model_version"):
        held = read_device_model(operator.cloud, str(version))
        own = own.sort("user_id", "slate")["user_id", "question", "answer", "epsilon"]
        likelihoods = Translator(held, model.shared, typical).likelihoods(
            *(np.asarray(column) for column in own.drop("user_id"))
        )
        own = own.with_columns(likelihood=likelihoods, shard=shard_of(own["user_id"]))
        for (shard,), part in own.partition_by("shard", as_dict=True, include_key=False).items():
            (draft.simulated_reports(shard) / f"{version}.parquet").write_table(part)
    return True
