"""A simulator that experiments can look into, and that can be told which items to rank."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import polars as pl

from decocdr_ray.cloud.provider import read_users
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.retrieval import Scope, Shelf
from decocdr_ray.cloud.users import Users
from decocdr_ray.data.schema import shard_of
from decocdr_ray.device.cohort import Cohort
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.simulation import COHORT, Simulator
from decocdr_ray.slates import Slates


class Probe(Simulator):
    def __init__(self, run: RunFolder, target: str, candidates: pl.DataFrame | None) -> None:
        """`candidates` (`user_id, item_id`) are all that each user may be given."""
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
    """Each user's candidates act as a request's filter does."""

    def __init__(self, recaller: Recaller, candidates: pl.DataFrame) -> None:
        super().__init__(recaller.model, recaller.version)
        by_appeal = self.model.retriever.by_appeal
        items = pl.DataFrame({"item_id": self.model.item_ids.gather(by_appeal), "row": by_appeal})
        rows = items.join(candidates, on="item_id", maintain_order="left")
        self._rows = dict(rows.group_by("user_id").agg("row").iter_rows())

    def recall(self, users: Users, user_ids: Sequence[str], k: int | np.ndarray) -> Slates:
        scopes = []
        for user_id in user_ids:
            rows, allowed = np.array(self._rows[user_id]), np.zeros(len(self.model.pool), bool)
            allowed[rows] = True
            scopes.append(Scope(Shelf(rows, allowed), barred=rows[:0]))
        return self.recall_within(scopes, users.known(user_ids), k)
