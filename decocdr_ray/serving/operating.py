"""What an operator does to a run, the same from the command line, from Python and over HTTP.

Replicas notice each change by themselves.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from decocdr_ray.cloud.records import erase_records, read_records
from decocdr_ray.cloud.versions import (
    ITEMS_FILE,
    Origin,
    VersionFiles,
    newest_version,
    publish,
    version_names,
)
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder, RunFolder
from decocdr_ray.serving import signing
from decocdr_ray.serving.experiments import results_of
from decocdr_ray.serving.loading import NotFound, open_sound
from decocdr_ray.serving.messages import Keys, KeyState, Results, UserData, Versions
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.exposures import sums_by_arm
from decocdr_ray.serving.store.leases import Busy, lease
from decocdr_ray.serving.store.releases import Release, change_release, read_release
from decocdr_ray.serving.store.users import erase_user, export_user
from decocdr_ray.storage import Location


class Operator:
    def __init__(
        self, cloud: CloudFolder, database: Database, check: Callable[[str], object] | None = None
    ) -> None:
        """`check` raises if a version cannot be served. By default it loads and tries it."""
        self.cloud, self.database = cloud, database
        self._check = check or partial(open_sound, cloud)

    def release(self) -> Release:
        return read_release(self.database, partial(newest_version, self.cloud))

    def versions(self) -> Versions:
        release, origins = self.release(), dict.fromkeys(version_names(self.cloud), "damaged")
        for version in origins:
            with suppress(DecocdrError):
                origins[version] = VersionFiles(self.cloud, version).origin
        challenger = release.running.challenger if release.running else None
        return Versions(release.live, list(release.earlier), challenger, origins)

    def publish(
        self, run: str | os.PathLike[str] | CloudFolder, origin: Origin = "imported"
    ) -> str:
        """Store another run's model and items as a version, which is not live until promoted."""
        source = run if isinstance(run, CloudFolder) else RunFolder(Location.of(run)).fitted_cloud()
        version = newest_version(source)
        open_sound(source, version)
        files: Mapping[str, bytes] = VersionFiles(source, version)
        files = {**files, ITEMS_FILE: source.items.read_bytes()}
        with lease(self.database, "publication"):
            return publish(self.cloud, files, origin=origin)

    def promote(self, version: str) -> Versions:
        """Make a version live. This ends an experiment."""
        self._check(version)
        return self._change(lambda release: release.promoted(version))

    def roll_back(self) -> Versions:
        """Return to the version that was live before. This ends an experiment."""
        version = self.release().previous
        self._check(version)
        return self._change(lambda release: release.rolled_back(version))

    def start_experiment(self, challenger: str, share: float = 0.5) -> Results:
        if not 0 < share < 1:
            raise DecocdrError(f"the share must lie between 0 and 1, not {share}")
        self._check(challenger)
        self._change(lambda release: release.with_experiment(challenger, share))
        return self.results()

    def stop_experiment(self) -> Results:
        self._change(Release.without_experiment)
        return self.results()

    def results(self, number: int = 0) -> Results:
        """Of an experiment; by default, of the latest."""
        experiments = self.release().experiments
        if not experiments or not 0 <= number <= len(experiments):
            raise NotFound("there is no such experiment")
        experiment = experiments[number - 1]
        return results_of(experiment, *sums_by_arm(self.database, experiment.id))

    def export(self, user_id: str) -> UserData:
        return UserData(**read_records(self.cloud, user_id), **export_user(self.database, user_id))

    def erase(self, user_id: str) -> None:
        """Recalls forget the user with the first step. If a later one fails, call it again."""
        erase_user(self.database, user_id)
        if self.cloud.retraining.root.exists():
            with suppress(Busy), lease(self.database, "retraining", wait=0):
                self.cloud.retraining.root.delete()  # left by one that was killed
        with lease(self.database, "erasure"):
            erase_records(self.cloud, user_id)
        self.database.shred()

    def keys(self) -> Keys:
        keys = signing.read_keys(self.cloud)
        return Keys([KeyState(key.id, key.created, key.retired) for key in keys])

    def rotate_keys(self) -> Keys:
        """Sign with a new key from now on. Earlier tokens stay valid."""
        with lease(self.database, "change of keys"):
            signing.rotate_keys(self.cloud)
        return self.keys()

    def retire_keys(self) -> Keys:
        """End every token that was signed before the last rotation."""
        with lease(self.database, "change of keys"):
            signing.retire_keys(self.cloud)
        return self.keys()

    def _change(self, change: Callable[[Release], Release]) -> Versions:
        self.release()  # begins one if the run has never been served
        change_release(self.database, change)
        return self.versions()
