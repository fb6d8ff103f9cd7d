"""A stored model together with what the provider knows about its users."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from decocdr_ray.cloud.log import TargetLog, read_events
from decocdr_ray.cloud.model import Model
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.users import Evidence, Profiles, Users, report_table
from decocdr_ray.cloud.versions import VersionFiles, newest_version
from decocdr_ray.data.schema import shard_of
from decocdr_ray.layout import SHARDS, CloudFolder
from decocdr_ray.protocol import RecallRequest, Slate


def open_recaller(cloud: CloudFolder, version: str | None = None) -> Recaller:
    version = version or newest_version(cloud)
    return Recaller(Model.from_files(VersionFiles(cloud, version)), version)


def read_profiles(cloud: CloudFolder, shards: Sequence[int]) -> pl.DataFrame:
    profiles = cloud.profiles.read_table()
    return profiles.filter(shard_of(profiles["user_id"]).is_in(list(shards)))


def read_users(
    cloud: CloudFolder, model: Model, shards: Sequence[int], reports: pl.DataFrame | None = None
) -> Users:
    return Users(
        TargetLog.of(read_events(cloud, shards), model.item_ids, model.description.clock),
        Profiles(read_profiles(cloud, shards), model.description.profile_space),
        Evidence(report_table({}) if reports is None else reports, model.shared.regions.answers),
    )


class Provider:
    """What an endpoint answers from. Simulated users' reports play no part."""

    def __init__(self, recaller: Recaller, users: Users) -> None:
        self.recaller, self.users = recaller, users

    @classmethod
    def open(cls, cloud: CloudFolder) -> Provider:
        recaller = open_recaller(cloud)
        return cls(recaller, read_users(cloud, recaller.model, range(SHARDS)))

    def slates(self, requests: Sequence[RecallRequest]) -> list[Slate]:
        user_ids = [request.user_id for request in requests]
        sizes = np.array([request.k for request in requests])
        slates = self.recaller.recall(self.users, user_ids, sizes)
        return [slates.message(user) for user in range(len(requests))]
