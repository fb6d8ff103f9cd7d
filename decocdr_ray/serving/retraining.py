"""A new version from the training logs plus the stored feedback and items, less erased users."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from decocdr_ray.cloud.filters import attribute_table
from decocdr_ray.cloud.model import DESCRIPTION_FILE, Description
from decocdr_ray.cloud.provider import open_recaller, read_device_model, read_items
from decocdr_ray.cloud.records import erase_records
from decocdr_ray.cloud.training.first_step import train_first_step
from decocdr_ray.cloud.training.second_step import train_second_step
from decocdr_ray.cloud.translation import Translator, typical_rows
from decocdr_ray.cloud.versions import VersionFiles
from decocdr_ray.config import Settings
from decocdr_ray.data.schema import shard_of
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features import Kind
from decocdr_ray.layout import SHARDS, CloudFolder
from decocdr_ray.progress import Progress, Stages
from decocdr_ray.serving.bundles import stored_bundle
from decocdr_ray.serving.operating import Operator
from decocdr_ray.serving.store import newest, tables
from decocdr_ray.serving.store.items import items_since
from decocdr_ray.serving.store.leases import lease
from decocdr_ray.serving.store.users import erasure_counts, user_digest

Train = Callable[[Callable[[Progress], None], Progress], None]  # as `Backend.train`
_log = logging.getLogger("decocdr_ray.retraining")


def retrain(
    operator: Operator,
    train: Train,
    settings: Settings,
    seed: int,
    stages: Stages,
    *,
    despite_erasures: bool = False,
) -> str:
    """Returns the version, which is published and not yet live."""
    database, draft = operator.database, operator.cloud.retraining
    with lease(database, "retraining"):
        try:
            draft.root.delete()
            progress, settings = stages("Gathering the feedback"), _with_kinds(operator, settings)
            # An erasure meanwhile waits, and then finds the copies too.
            with lease(database, "erasure"):
                erased = erasure_counts(database)
                user_ids = _write_logs(operator, draft, erased)
            progress(1)
            train(partial(train_first_step, draft, settings, seed), stages("First step"))
            with lease(database, "erasure"):
                for user_id in _erased_since(operator, erased, user_ids, despite_erasures):
                    erase_records(draft, user_id)  # its episodes may be newer than the erasure
                reported = _write_reports(operator, draft)
            if reported:
                train(partial(train_second_step, draft, settings, seed), stages("Second step"))
            progress = stages("Publishing")
            with lease(database, "erasure"):
                gone = _erased_since(operator, erased, user_ids, despite_erasures)
                version = operator.publish(draft, "retrained")
            if gone:
                _log.warning("%s has learned from users erased meanwhile: %d", version, len(gone))
        finally:
            draft.root.delete()
    stored_bundle(operator.cloud, database, version)
    progress(1)
    return version


def _with_kinds(operator: Operator, settings: Settings) -> Settings:
    """A column keeps its last live kind unless `settings` name it, so an ignored one stays so."""
    release, kinds = operator.release(), dict[str, Kind]()
    for version in dict.fromkeys(reversed(release.earlier)):
        with suppress(DecocdrError):
            kinds = _kinds_of(operator.cloud, version) | kinds
    kinds |= _kinds_of(operator.cloud, release.live) | settings.features.kinds
    features = settings.features.model_copy(update={"kinds": kinds})
    return settings.model_copy(update={"features": features})


def _kinds_of(cloud: CloudFolder, version: str) -> dict[str, Kind]:
    """A name with one kind in items and another in profiles was inferred, and will be again."""
    items = read_device_model(cloud, version).space.kinds
    profiles = _description(cloud, version).profile_space.kinds
    return {
        name: kind for name, kind in (items | profiles).items() if items.get(name, kind) == kind
    }


def _description(cloud: CloudFolder, version: str) -> Description:
    return Description.from_bytes(VersionFiles(cloud, version)[DESCRIPTION_FILE])


def _erased_since(
    operator: Operator, before: dict[bytes, int], user_ids: pl.Series, allowed: bool
) -> list[str]:
    """Those of `user_ids` who were erased after the counts `before`. Unless `allowed`, raises."""
    digests = {digest for digest, _ in erasure_counts(operator.database).items() - before.items()}
    gone = [own for own in user_ids if user_digest(own) in digests] if digests else []
    if gone and not allowed:
        raise DecocdrError(
            "a user whom this retraining learned from was erased meanwhile, so nothing was "
            "published: run it again, or with --despite-erasures"
        )
    return gone


def _write_logs(operator: Operator, draft: CloudFolder, erased: dict[bytes, int]) -> pl.Series:
    """Returns the users who are in them."""
    cloud, live = operator.cloud, operator.release().live

    def kept(table: pl.DataFrame) -> pl.DataFrame:
        """An erasure removes these rows itself, unless it was cut short or a backup restored."""
        gone = [own for own in table["user_id"].unique() if erased and user_digest(own) in erased]
        return table.filter(~pl.col("user_id").is_in(pl.Series(gone, dtype=pl.String).implode()))

    items = _items(operator, live)
    draft.items.write_table(items)
    draft.profiles.write_table(profiles := kept(cloud.profiles.read_table()))
    clock, user_ids = _description(cloud, live).clock, [profiles["user_id"]]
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
