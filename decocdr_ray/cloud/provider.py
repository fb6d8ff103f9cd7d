"""A stored model together with what the provider knows about its items and users."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from decocdr_ray.cloud.catalogue import Catalogue
from decocdr_ray.cloud.log import History, TargetLog, read_events
from decocdr_ray.cloud.mapped import mapped
from decocdr_ray.cloud.model import DEVICE_FILE, Model
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.retrieval import Scope
from decocdr_ray.cloud.translation import Translator, typical_rows
from decocdr_ray.cloud.users import Evidence, Known, Lately, Profiles, Users, report_table
from decocdr_ray.cloud.versions import ITEMS_FILE, VersionFiles, newest_version
from decocdr_ray.data.schema import shard_of
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, CloudFolder
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.protocol import RecallRequest, Slate
from decocdr_ray.slates import Slates

_GROUP = 16  # users scored together; more gain nothing, and pad one another


def open_recaller(cloud: CloudFolder, version: str | None = None) -> Recaller:
    version = version or newest_version(cloud)
    return Recaller(Model.from_files(VersionFiles(cloud, version)), version)


def read_device_model(cloud: CloudFolder, version: str) -> SharedModel:
    return SharedModel.from_bytes(VersionFiles(cloud, version)[DEVICE_FILE])


def read_items(cloud: CloudFolder, version: str) -> pl.DataFrame:
    """The attributes that a version was trained with."""
    files = VersionFiles(cloud, version)
    if ITEMS_FILE in files.digests:
        return pl.read_parquet(files[ITEMS_FILE])
    return cloud.items.read_table()


def read_profiles(cloud: CloudFolder, shards: Sequence[int]) -> pl.DataFrame:
    wanted = list(shards)
    return cloud.profiles.read_rows(
        lambda rows: rows.filter(shard_of(rows["user_id"]).is_in(wanted))
    )


def read_users(
    cloud: CloudFolder, model: Model, shards: Sequence[int], reports: pl.DataFrame | None = None
) -> Users:
    # A version from another run may lack some items of this run's events.
    events = read_events(cloud, shards).filter(pl.col("item_id").is_in(model.item_ids.implode()))
    return Users(
        TargetLog.of(events, model.item_ids, model.description.clock),
        Profiles(read_profiles(cloud, shards), model.description.profile_space),
        Evidence(report_table({}) if reports is None else reports, model.shared.regions.answers),
    )


class Provider:
    """What an endpoint answers from. Simulated users' reports play no part."""

    def __init__(self, cloud: CloudFolder, catalogue: Catalogue, users: Users) -> None:
        self._cloud, self.catalogue, self.users = cloud, catalogue, users
        self._translators: dict[str, Translator] = {}

    @classmethod
    def open(
        cls, cloud: CloudFolder, version: str | None = None, maps: Path | None = None
    ) -> Provider:
        """Processes that name the same folder `maps` share the large arrays."""
        version = version or newest_version(cloud)
        files = VersionFiles(cloud, version)
        model, items = Model.from_files(files), read_items(cloud, version)
        if not items["item_id"].equals(model.item_ids):
            raise DecocdrError(f"{cloud.items}: these are not the items of model {version}")
        users = read_users(cloud, model, range(SHARDS))
        if maps:
            digest = hashlib.sha256(msgspec.json.encode(files.digests)).hexdigest()
            model = mapped(model, maps, version, digest[:16])
        return cls(cloud, Catalogue(model, version, items), users)

    @property
    def recaller(self) -> Recaller:
        return self.catalogue.recaller

    def slates(
        self, requests: Sequence[RecallRequest], lately: Mapping[str, Lately] | None = None
    ) -> list[Slate]:
        known = self.users.known([request.user_id for request in requests])
        scopes = []
        for user, request in enumerate(requests):
            own = lately.get(request.user_id) if lately else None
            if own or request.recent:
                self._catch_up(known, user, own or Lately(), request.recent)
            scopes.append(self._scope(request, known.histories[user]))
        made: dict[int, Slate] = {}
        for group in _alike(known):
            sizes = np.array([requests[user].k for user in group])
            slates = self.recaller.recall_within(
                [scopes[u] for u in group], known.pick(group), sizes
            )
            held = [requests[user].model_version for user in group]
            packings = {version: self._packed_for(version, slates, held) for version in set(held)}
            made |= {user: packings[held[row]].message(row) for row, user in enumerate(group)}
        return [made[user] for user in range(len(requests))]

    def _scope(self, request: RecallRequest, history: History) -> Scope:
        barred = history.items[:0] if request.include_seen else history.items
        if request.exclude:
            barred = np.concatenate([barred, self.catalogue.find(request.exclude)])
        return Scope(self.catalogue.shelf(request.filters), barred, bool(request.include_seen))

    def _catch_up(self, known: Known, user: int, lately: Lately, recent: Sequence[str]) -> None:
        """Add to what the training logs say about a user."""
        if lately.erasures:
            known.histories[user], known.profiles[user] = History.empty(), 0
        stored = {item_id for item_id, *_ in lately.used} if recent else set()
        # A recent event may have been stored meanwhile, and must not count twice.
        used = [(item_id, int(item_id not in stored), np.inf) for item_id in reversed(recent)]
        if used := [*used, *lately.used]:
            known.histories[user] = self._merged(used, known.histories[user])
        for version, report in lately.reports:
            if translator := self._translator(version):
                fields = (np.array([field]) for field in msgspec.structs.astuple(report))
                known.evidence.numpy()[user, report.question] += translator.likelihoods(*fields)[0]

    def _merged(self, used: Sequence[tuple[str, int, float]], history: History) -> History:
        item_ids, counts, times = zip(*used, strict=True)
        clock, clocks = self.recaller.model.description.clock, np.ones(len(used))
        if clock.kind == "time":
            clocks = clock.place(np.array(times))
        rows = self.catalogue.find(item_ids)
        newer = History(rows, np.array(counts, np.float32), clocks).pick(rows >= 0)
        both = History(*map(np.concatenate, zip(newer, history, strict=True)))
        both = both.pick(np.argsort(-both.clocks, kind="stable"))
        _, first, same = np.unique(both.items, return_index=True, return_inverse=True)
        both.counts[first] = np.bincount(same, both.counts)
        return both.pick(np.sort(first))

    def _packed_for(self, version: str | None, slates: Slates, held: list[str | None]) -> Slates:
        """With features that `version` can read, in the rows of the users who hold it."""
        if version in (None, slates.model_version) or not (translator := self._translator(version)):
            return slates
        features = slates.features
        if translator.repacks:
            theirs = slates.filled & np.array([own == version for own in held])[:, None]
            attributes = self.catalogue.table(self.catalogue.find(slates.item_ids[theirs]))
            repacked = translator.repacked(features[theirs], attributes)
            features = np.zeros(features.shape, repacked.dtype)
            features[theirs] = repacked
        return replace(slates, features=features, features_version=version)

    def _translator(self, version: str) -> Translator | None:
        """None if that version is gone or damaged."""
        if version not in self._translators:
            try:
                held = read_device_model(self._cloud, version)
            except DecocdrError:
                return None
            model = self.recaller.model
            typical = self.catalogue.table(typical_rows(model.retriever.by_appeal))
            self._translators[version] = Translator(held, model.shared, typical)
        return self._translators[version]


def _alike(known: Known) -> Iterator[list[int]]:
    """A batch is padded to its longest history, and one report puts all of it through B."""
    reported = known.evidence.flatten(1).any(1).numpy()
    by_length = np.argsort([len(history.items) for history in known.histories], kind="stable")
    for users in (by_length[reported[by_length]], by_length[~reported[by_length]]):
        if len(users):
            yield from (part.tolist() for part in np.array_split(users, -(-len(users) // _GROUP)))
