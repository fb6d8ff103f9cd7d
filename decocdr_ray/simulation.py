"""Plays one shard of users at a time: the provider recalls, their devices answer.

The two sides meet only through `Slates` and `Report`, as they would over a network.
"""

import random
from collections.abc import Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import torch

from decocdr_ray.cloud.model import DESCRIPTION_FILE, DEVICE_FILE, Description
from decocdr_ray.cloud.provider import open_recaller, read_users
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.users import Users, read_simulated_reports, report_table
from decocdr_ray.cloud.versions import VersionFiles, newest_version
from decocdr_ray.config import PrivacySettings
from decocdr_ray.data.schema import shard_of
from decocdr_ray.device import reranking
from decocdr_ray.device.cohort import Cohort, DeviceLogs
from decocdr_ray.device.reports import make_reports
from decocdr_ray.device.state import DeviceState, new_state, read_states, write_states
from decocdr_ray.layout import RunFolder
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.protocol import MAX_SLATE_SIZE
from decocdr_ray.slates import Slates

Stage = Literal["raw", "cloud", "device"]
COHORT = 64


class Played(NamedTuple):
    reports: int
    unusable: dict[str, int]  # by local domain, the events whose items have no usable attribute


class Simulator:
    def __init__(self, run: RunFolder, target: str) -> None:
        self._run, self._target = run, target
        self._recaller: Recaller | None = None
        self._small_parts: tuple[str, SharedModel, Description] | None = None

    def __reduce__(self) -> tuple:
        """Another process loads the model for itself."""
        return Simulator, (self._run, self._target)

    def play(self, shard: int, round_number: int, privacy: PrivacySettings) -> Played:
        """One feedback round for the shard's devices."""
        cloud, folder = self._run.cloud, self._run.devices
        shared, description = self._published()
        events = folder.events(shard).read_table()
        states = read_states(folder.states(shard)) or {
            user_id: new_state() for user_id in self._owners(shard, events)
        }
        due = [user_id for user_id, state in states.items() if state.round < round_number]
        seed = folder.noise_seed.read_bytes().decode()
        logs = self._logs(pl.Series(due, dtype=pl.String), events)
        # Only a device's first slate needs the cloud's model and the target histories.
        recall = cache(lambda: partial(self._newest().recall, self._users(shard, reports=True)))
        for ids, cohort in logs.cohorts(COHORT):
            own = [states[user_id] for user_id in ids]
            if not all(state.weights for state in own):
                _adapt(shared, own, cohort, recall()(ids, description.slate_size))
            noises = [random.Random(f"{seed}/{round_number}/{user_id}") for user_id in ids]
            ledgers = [state.ledger for state in own]
            now = description.clock.end
            reports = make_reports(shared.regions, cohort, ledgers, noises, privacy, now)
            for state, report in zip(own, reports, strict=True):
                state.round, state.report = round_number, report
        write_states(folder.states(shard), states)  # charged before anything is sent
        sent = {user_id: state.report for user_id, state in states.items() if state.report}
        file = cloud.simulated_reports(shard) / f"round-{round_number}.parquet"
        file.write_table(report_table(sent))
        return Played(len(sent), logs.unusable)

    def recommend(
        self, shard: int, user_ids: Sequence[str], stage: Stage, top: int
    ) -> pl.DataFrame:
        """`user_id, item_id, rank, score` for users of this shard. It changes no state."""
        recaller, users = self._newest(), self._users(shard, reports=stage != "raw")
        slate_size = recaller.model.description.slate_size
        lists = []
        if stage == "device":
            folder = self._run.devices
            states = read_states(folder.states(shard))
            logs = self._logs(pl.Series(user_ids), folder.events(shard).read_table())
            for ids, cohort in logs.cohorts(COHORT):
                slates = recaller.recall(users, ids, slate_size)
                own = [states.get(user_id) or new_state() for user_id in ids]
                weights = _adapt(recaller.model.shared, own, cohort, slates)
                slates = reranking.score(recaller.model.shared, weights, cohort, slates)
                lists.append(_ranked(ids, slates, top))
        else:
            k = min(top, len(recaller.model.pool)) if stage == "raw" else slate_size
            batch = max(1, COHORT * MAX_SLATE_SIZE // max(k, MAX_SLATE_SIZE))  # bounds the memory
            for start in range(0, len(user_ids), batch):
                ids = list(user_ids[start : start + batch])
                slates = recaller.recall(users, ids, k)
                lists.append(_ranked(ids, slates, top))
        return pl.concat(lists)

    def _newest(self) -> Recaller:
        version = newest_version(self._run.cloud)
        if self._recaller is None or self._recaller.version != version:
            self._recaller = open_recaller(self._run.cloud, version)
        return self._recaller

    def _users(self, shard: int, *, reports: bool) -> Users:
        cloud = self._run.cloud
        table = read_simulated_reports(cloud, [shard] if reports else [])
        return read_users(cloud, self._newest().model, [shard], table)

    def _published(self) -> tuple[SharedModel, Description]:
        """The small parts of the newest version: all that a device needs in order to report."""
        version = newest_version(self._run.cloud)
        if self._small_parts is None or self._small_parts[0] != version:
            files = VersionFiles(self._run.cloud, version)
            description = Description.from_bytes(files[DESCRIPTION_FILE])
            self._small_parts = version, SharedModel.from_bytes(files[DEVICE_FILE]), description
        return self._small_parts[1:]

    def _owners(self, shard: int, events: pl.DataFrame) -> pl.Series:
        """Everyone whom the provider knows has a device, whether or not it holds any event."""
        known = self._run.cloud.profiles.read_rows(
            lambda rows: rows.filter(shard_of(rows["user_id"]) == shard), ["user_id"]
        )
        return pl.concat([events["user_id"], known["user_id"]]).unique().sort()

    def _logs(self, user_ids: pl.Series, events: pl.DataFrame) -> DeviceLogs:
        events = events.filter(pl.col("user_id").is_in(user_ids.implode()))
        used = pl.col("item_id").is_in(events["item_id"].unique().implode())
        items = self._run.devices.items.read_rows(lambda rows: rows.filter(used))
        return DeviceLogs(user_ids, events, items, self._target, self._published()[0].space)


def _adapt(
    shared: SharedModel, states: list[DeviceState], cohort: Cohort, slates: Slates
) -> torch.Tensor:
    """A simulated device gets no new events, so it adapts once, with its first slate."""
    if not all(state.weights for state in states):
        adapted = reranking.adapt(shared, cohort, slates).numpy()
        for state, weights in zip(states, adapted.astype("<f4"), strict=True):
            state.weights = state.weights or weights.tobytes()
    return torch.from_numpy(np.stack([np.frombuffer(state.weights, "<f4") for state in states]))


def _ranked(user_ids: list[str], slates: Slates, top: int) -> pl.DataFrame:
    order = np.argsort(-slates.scores, axis=1, kind="stable")[:, :top]
    users, ranks = np.nonzero(slates.filled[:, :top])
    best = users, order[users, ranks]
    return pl.DataFrame(
        {
            "user_id": pl.Series(user_ids).gather(users),
            "item_id": pl.Series(slates.item_ids[best].tolist(), dtype=pl.String),
            "rank": ranks + 1,
            "score": slates.scores[best].astype(np.float32),
        }
    )
