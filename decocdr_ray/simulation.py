"""Plays one shard of users at a time: the provider recalls, their devices answer.

The two sides meet only through `Slates` and `Report`, as they would over a network.
"""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import torch

from decocdr_ray.cloud.provider import open_recaller, read_profiles, read_users
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.users import Users, read_simulated_reports, report_table
from decocdr_ray.cloud.versions import newest_version
from decocdr_ray.config import PrivacySettings
from decocdr_ray.device import reranking
from decocdr_ray.device.cohort import Cohort, DeviceLogs
from decocdr_ray.device.reports import make_reports
from decocdr_ray.device.state import DeviceState, new_state, read_states, write_states
from decocdr_ray.layout import RunFolder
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

    def __reduce__(self) -> tuple:
        """Another process loads the model for itself."""
        return Simulator, (self._run, self._target)

    def play(self, shard: int, round_number: int, privacy: PrivacySettings) -> Played:
        """One feedback round for the shard's devices."""
        recaller, folder = self._newest(), self._run.devices
        shared, clock = recaller.model.shared, recaller.model.description.clock
        events = folder.events(shard).read_table()
        # Everyone whom the provider knows has a device, whether or not it holds any event.
        known = read_profiles(self._run.cloud, [shard])["user_id"]
        user_ids = pl.concat([events["user_id"], known]).unique().sort()
        stored = read_states(folder.states(shard))
        states = {user_id: stored.get(user_id) or new_state() for user_id in user_ids}
        due = user_ids.filter(
            pl.Series([s.round < round_number for s in states.values()], dtype=pl.Boolean)
        )
        users, seed = self._users(shard, reports=True), folder.noise_seed.read_bytes().decode()
        logs = self._logs(due, events)
        for ids, cohort in logs.cohorts(COHORT):
            own = [states[user_id] for user_id in ids]
            if not all(state.weights for state in own):
                slates = recaller.recall(users, ids, recaller.model.description.slate_size)
                self._adapt(own, cohort, slates)
            noises = [random.Random(f"{seed}/{round_number}/{user_id}") for user_id in ids]
            ledgers = [state.ledger for state in own]
            reports = make_reports(shared.regions, cohort, ledgers, noises, privacy, clock.end)
            for state, report in zip(own, reports, strict=True):
                state.round, state.report = round_number, report
        write_states(folder.states(shard), states)  # charged before anything is sent
        sent = {user_id: state.report for user_id, state in states.items() if state.report}
        file = self._run.cloud.simulated_reports(shard) / f"round-{round_number}.parquet"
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
                weights = self._adapt([states.get(i) or new_state() for i in ids], cohort, slates)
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

    @cached_property
    def _items(self) -> pl.DataFrame:
        return self._run.devices.items.read_table()

    def _logs(self, user_ids: pl.Series, events: pl.DataFrame) -> DeviceLogs:
        space = self._newest().model.shared.space
        return DeviceLogs(user_ids, events, self._items, self._target, space)

    def _adapt(self, states: list[DeviceState], cohort: Cohort, slates: Slates) -> torch.Tensor:
        """A simulated device gets no new events, so it adapts once, with its first slate."""
        if not all(state.weights for state in states):
            adapted = reranking.adapt(self._newest().model.shared, cohort, slates).numpy()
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
