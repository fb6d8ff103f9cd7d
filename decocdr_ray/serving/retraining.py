"""A new version from the training logs plus the stored feedback and items, less erased users."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import polars as pl

from decocdr_ray.cloud.provider import read_device_model
from decocdr_ray.cloud.records import erase_records
from decocdr_ray.cloud.training.first_step import train_first_step
from decocdr_ray.cloud.training.second_step import train_second_step
from decocdr_ray.config import Settings
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features import Kind
from decocdr_ray.layout import CloudFolder
from decocdr_ray.progress import Progress, Stages
from decocdr_ray.serving.bundles import stored_bundle
from decocdr_ray.serving.gathering import read_description, write_logs, write_reports
from decocdr_ray.serving.operating import Operator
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
                user_ids = write_logs(operator, draft, erased)
            progress(1)
            train(partial(train_first_step, draft, settings, seed), stages("First step"))
            with lease(database, "erasure"):
                for user_id in _erased_since(operator, erased, user_ids, despite_erasures):
                    erase_records(draft, user_id)  # its episodes may be newer than the erasure
                reported = write_reports(operator, draft)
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
    profiles = read_description(cloud, version).profile_space.kinds
    return {
        name: kind for name, kind in (items | profiles).items() if items.get(name, kind) == kind
    }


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
