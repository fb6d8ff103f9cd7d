"""The two stages of the loop that make aligned vectors, and whether a fit has them."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import polars as pl

from decocdr_ray.alignment import providers
from decocdr_ray.alignment.outcome import Provider
from decocdr_ray.backend import Backend
from decocdr_ray.config import Settings
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.aligned import COLUMN
from decocdr_ray.journal import Journal
from decocdr_ray.layout import CloudFolder, RunFolder
from decocdr_ray.progress import Progress
from decocdr_ray.simulation import Simulator

T = TypeVar("T")


class AlignedStages:
    def __init__(
        self, backend: Backend, run: RunFolder, target: str, settings: Settings, seed: int
    ) -> None:
        self._backend, self._run, self._target = backend, run, target
        self._settings, self._seed = settings, seed
        self.providers: dict[str, Provider] = {}

    def lead(self, journal: Journal, data: ShardSummary) -> None:
        """Before the first step. The target's rows and the settings alone decide what it does."""
        cloud, features = self._run.cloud, self._settings.features
        brought = COLUMN in cloud.items.read_columns() and not cloud.anchor_vectors.exists()
        wanted = features.align
        if wanted == "auto":
            wanted = not self._has_other_attributes(cloud)
        if brought or not wanted:
            return
        anchor = Provider(none_because="has no timestamps")
        if data.domains[self._target].first_time is not None:
            anchor = journal.stage("Aligning: the target", "alignment", self._lead, Provider)
        if anchor.none_because and features.align is True:
            raise DecocdrError(f"features.align is on, but {self._target}: {anchor.none_because}")
        self.providers = {self._target: anchor}

    def follow(self, journal: Journal, data: ShardSummary) -> None:
        domains = sorted(set(data.events) - {self._target})
        if domains and self._run.cloud.anchor_vectors.exists():
            work = partial(self._follow, domains)
            self.providers |= journal.stage(
                "Aligning: local domains", "alignment", work, dict[str, Provider]
            )

    @property
    def ties_nothing(self) -> bool:
        """The target has vectors in place of attributes, and no local domain shares them."""
        having = [name for name, provider in self.providers.items() if provider.vectors]
        return having == [self._target] and not self._has_other_attributes(self._run.cloud)

    def _has_other_attributes(self, cloud: CloudFolder) -> bool:
        kinds = self._settings.features.kinds
        columns = set(cloud.items.read_columns()) - {"item_id", COLUMN}
        return any(kinds.get(name) != "ignore" for name in columns)

    def _lead(self, _: Progress) -> Provider:
        settings = self._settings.alignment
        work = partial(providers.lead, self._run.cloud, self._target, settings, self._seed)
        calls = [partial(_named, self._target, work)]
        return dict(self._backend.simulate(self._actors(), calls))[self._target]

    def _follow(self, domains: list[str], progress: Progress) -> dict[str, Provider]:
        work = partial(providers.follow, settings=self._settings.alignment, seed=self._seed)
        calls = [partial(_named, name, partial(work, self._run, name)) for name in domains]
        found, published = {}, list[pl.DataFrame]()
        for name, (provider, values) in self._backend.simulate(self._actors(), calls):
            found[name] = provider
            published += [] if values is None else [values]
            progress(len(found) / len(domains))
        providers.hand_to_devices(self._run, self._target, published)
        return dict(sorted(found.items()))

    def _actors(self) -> Simulator:
        """A new one for each stage, so that the backend sizes its pool by that stage's calls."""
        return Simulator(self._run, self._target)


def _named(name: str, work: Callable[[], T], _: Simulator) -> tuple[str, T]:
    return name, work()
