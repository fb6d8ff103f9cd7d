"""What the provider knows about each user. It is kept apart from every model version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import torch
from torch import Tensor

from decocdr_ray.cloud.log import History, TargetLog
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.layout import CloudFolder
from decocdr_ray.models.regions import QUESTIONS
from decocdr_ray.privacy.mechanism import log_likelihood
from decocdr_ray.protocol import Report

_REPORT_COLUMNS = {
    "user_id": pl.String,
    "question": pl.Int64,
    "answer": pl.Int64,
    "epsilon": pl.Float64,
}


class Known(NamedTuple):
    """A batch of users, as a recall needs them."""

    histories: list[History]
    profiles: Tensor
    evidence: Tensor

    def pick(self, users: list[int]) -> Known:
        histories = [self.histories[user] for user in users]
        return Known(histories, self.profiles[users], self.evidence[users])


class Lately(NamedTuple):
    """What one user has told the endpoint."""

    erasures: int = 0  # after one, nothing from the training logs counts any more
    used: Sequence[tuple[str, int, float]] = ()  # item id, events, last time; the newest first
    reports: Sequence[tuple[str, Report]] = ()  # each with the version whose regions it is about


def _numbered(user_ids: pl.Series) -> dict[str, int]:
    return {user_id: number for number, user_id in enumerate(user_ids)}


class Profiles:
    def __init__(self, table: pl.DataFrame, space: FeatureSpace) -> None:
        self._views, self._rows = space.views, _numbered(table["user_id"])
        blank = np.zeros((1, space.views.packed_bytes), np.uint8)
        self._packed = np.concatenate([space.encode(table), blank])

    def of(self, user_ids: Iterable[str]) -> Tensor:
        """[users, dims], zero for a user without a profile."""
        rows = [self._rows.get(user_id, -1) for user_id in user_ids]
        return self._views.unpack(self._packed[rows])


class Evidence:
    """Each user's reports, summed into a log-likelihood per question and true answer.

    Reports about another model's regions come with the column `likelihood`, already translated.
    """

    def __init__(self, reports: pl.DataFrame, answers: int) -> None:
        self._rows = _numbered(reports["user_id"].unique(maintain_order=True))
        self._sums = np.zeros((len(self._rows) + 1, QUESTIONS, answers), np.float32)
        users = np.array([self._rows[user_id] for user_id in reports["user_id"]], int)
        likelihoods = log_likelihood(
            reports["answer"].to_numpy(), reports["epsilon"].to_numpy(), answers
        )
        if "likelihood" in reports.columns:
            likelihoods = reports["likelihood"].to_numpy()
        np.add.at(self._sums, (users, reports["question"].to_numpy()), likelihoods)

    def of(self, user_ids: Iterable[str]) -> Tensor:
        """[users, QUESTIONS, answers], zero for a user who has not reported."""
        return torch.from_numpy(self._sums[[self._rows.get(user_id, -1) for user_id in user_ids]])


class Users:
    def __init__(self, log: TargetLog, profiles: Profiles, evidence: Evidence) -> None:
        self._rows, self._histories = _numbered(log.user_ids), log.histories()
        self.profiles, self.evidence = profiles, evidence

    def histories(self, user_ids: Sequence[str]) -> list[History]:
        rows = map(self._rows.get, user_ids)
        return [History.empty() if row is None else self._histories[row] for row in rows]

    def known(self, user_ids: Sequence[str]) -> Known:
        return Known(
            self.histories(user_ids), self.profiles.of(user_ids), self.evidence.of(user_ids)
        )


def report_table(reports: Mapping[str, Report]) -> pl.DataFrame:
    rows = [(user_id, *msgspec.structs.astuple(report)) for user_id, report in reports.items()]
    return pl.DataFrame(rows, _REPORT_COLUMNS, orient="row")


def read_simulated_reports(cloud: CloudFolder, shards: Iterable[int]) -> pl.DataFrame:
    files = (file for shard in shards for file in cloud.simulated_reports(shard).children())
    tables = (file.read_table() for file in files if file.name.endswith(".parquet"))
    return pl.concat([report_table({}), *tables], how="diagonal")
