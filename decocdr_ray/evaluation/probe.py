"""A simulator that experiments can look into, and that can be told which items to rank."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from decocdr_ray.cloud.provider import read_users
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.users import Users
from decocdr_ray.data.schema import shard_of
from decocdr_ray.device.cohort import Cohort
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.ragged import padded_places
from decocdr_ray.simulation import COHORT, Simulator
from decocdr_ray.slates import Slates


class Probe(Simulator):
    def __init__(self, run: RunFolder, target: str, candidates: pl.DataFrame | None) -> None:
        """`candidates` (`user_id, item_id`) take the place of retrieval."""
        super().__init__(run, target)
        self._candidates = candidates

    def __reduce__(self) -> tuple:
        return Probe, (self._run, self._target, self._candidates)

    @property
    def shared(self) -> SharedModel:
        return self._newest().model.shared

    def slate_bytes(self, user_id: str, k: int) -> int:
        users = self._users(shard_of(pl.Series([user_id])).item(), reports=True)
        return len(msgspec.json.encode(self._newest().recall(users, [user_id], k).message(0)))

    def devices(
        self, user_ids: pl.Series, events: pl.DataFrame
    ) -> Iterator[tuple[list[str], Cohort, Slates]]:
        """The users' devices if they held `events`, with the slates that come before any report."""
        recaller = self._newest()
        users = read_users(self._run.cloud, recaller.model, range(SHARDS))
        for ids, cohort in self._logs(user_ids, events).cohorts(COHORT):
            yield ids, cohort, recaller.recall(users, ids, recaller.model.description.slate_size)

    def _newest(self) -> Recaller:
        recaller = super()._newest()
        if self._candidates is not None and not isinstance(recaller, _Confined):
            self._recaller = recaller = _Confined(recaller, self._candidates)
        return recaller


class _Confined(Recaller):
    """It is its own retriever, which answers with the given candidates of the batch in hand."""

    def __init__(self, recaller: Recaller, candidates: pl.DataFrame) -> None:
        model = recaller.model
        super().__init__(replace(model, retriever=self), recaller.version)  # type: ignore[arg-type]
        rows = candidates.join(model.item_ids.to_frame("item_id").with_row_index(), on="item_id")
        by_user = rows.group_by("user_id").agg(pl.col("index").sort())
        self._rows = dict(by_user.iter_rows())
        self._batch: list[list[int]] = []

    def recall(self, users: Users, user_ids: Sequence[str], *rest: Any, **named: Any) -> Slates:
        self._batch = [self._rows[user_id] for user_id in user_ids]
        return super().recall(users, user_ids, *rest, **named)

    def retrieve(self, *_: Any, **__: Any) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.array(list(map(len, self._batch)))
        places, real = padded_places(sizes.cumsum() - sizes, sizes.cumsum(), sizes.max())
        return np.concatenate(self._batch)[places], real
