"""The versions that one replica has loaded, and how it follows promotions and changes of items."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from decocdr_ray.cloud.mapped import unmap
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.loading import open_sound
from decocdr_ray.serving.slate_ids import Arm
from decocdr_ray.serving.store.database import Database, Unavailable
from decocdr_ray.serving.store.items import items_since
from decocdr_ray.serving.store.releases import Release

_log = logging.getLogger("ray.serve")
_RETRY_S = 30


@dataclass
class _Loaded:
    provider: Provider
    revision: int = 0  # of the items


class Roster:
    """Versions load in a thread, and take over on the event loop between two batches."""

    def __init__(
        self, cloud: CloudFolder, database: Database, release: Release, maps: Path | None
    ) -> None:
        self._cloud, self._database, self._maps = cloud, database, maps
        self._loaded: dict[str, _Loaded] = {}
        self._ready: dict[str, _Loaded] = {}  # checked for a promotion that is under way
        self.refused: dict[str, float] = {}  # by version, when to try it again
        self._following = asyncio.Lock()
        # A replica that starts after the live version was damaged serves the one before it.
        versions = list(dict.fromkeys([release.live, *reversed(release.earlier)]))
        for version in versions:
            if loaded := self._try(version, last=version == versions[-1]):
                self.release, self._loaded = Release(version), {version: loaded}
                break

    @property
    def live(self) -> Provider:
        return self._loaded[self.release.live].provider

    @property
    def loaded(self) -> list[str]:
        return sorted(self._loaded)

    def choose(self, user_id: str) -> tuple[Provider, Arm | None]:
        if experiment := self.release.running:
            arm = experiment.arm_of(user_id)
            version = experiment.challenger if arm.challenger else experiment.control
            return self._loaded[version].provider, arm
        return self.live, None

    def check(self, version: str) -> None:
        """For a thread. Loads from the files even if it is loaded, as other replicas will."""
        self._ready = {version: self._load(version)}
        self.refused.pop(version, None)

    def forget_checked(self) -> None:
        self._ready = {}

    async def follow(self, read: Callable[[], Release]) -> None:
        """Serve what the release names, as far as that can be loaded."""
        async with self._following:
            release = await asyncio.to_thread(read)
            loaded = {}
            for version in release.versions:
                own = self._loaded.get(version) or self._ready.get(version)
                if own := own or await asyncio.to_thread(self._try, version):
                    loaded[version] = own
            self.refused = {v: at for v, at in self.refused.items() if v in release.versions}
            if release.live in loaded:
                whole = len(loaded) == len(release.versions)
                self._switch(release if whole else Release(release.live), loaded)

    async def catch_up(self, revision: int | None = None) -> None:
        """Apply the changes of items up to this revision, or all that there are."""
        for loaded in list(self._loaded.values()):
            if revision is None or loaded.revision < revision:
                latest, states = await asyncio.to_thread(
                    items_since, self._database, loaded.revision
                )
                if latest > loaded.revision:
                    loaded.provider.catalogue.apply(states)
                    loaded.revision = latest

    def is_behind(self, revision: int) -> bool:
        return any(loaded.revision < revision for loaded in self._loaded.values())

    def _switch(self, release: Release, loaded: dict[str, _Loaded]) -> None:
        dropped, changed = self._loaded.keys() - loaded.keys(), release != self.release
        self.release, self._loaded = release, loaded
        if changed:
            _log.info("serving %s", " and ".join(self.loaded))
        if self._maps:
            for version in dropped:
                asyncio.get_running_loop().run_in_executor(None, unmap, self._maps, version)

    def _try(self, version: str, *, last: bool = False) -> _Loaded | None:
        if time.monotonic() < self.refused.get(version, 0):
            return None
        try:
            loaded = self._load(version)
        except DecocdrError as error:
            if last or isinstance(error, Unavailable):
                raise
            _log.error("%s", error)
            self.refused[version] = time.monotonic() + _RETRY_S
            return None
        self.refused.pop(version, None)
        return loaded

    def _load(self, version: str) -> _Loaded:
        provider = open_sound(self._cloud, version, self._maps)
        revision, states = items_since(self._database, 0)
        provider.catalogue.apply(states)
        return _Loaded(provider, revision)
