"""Episodes with subnetwork A's scores: all that later steps need, kept between rounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.episodes import Candidates, Episodes
from decocdr_ray.layout import CloudFolder
from decocdr_ray.storage import Location


@dataclass(frozen=True)
class ScoredEpisodes:
    user_ids: pl.Series
    known: np.ndarray
    candidates: Candidates
    scores: np.ndarray

    @classmethod
    def of(cls, episodes: Episodes, user_ids: pl.Series) -> ScoredEpisodes:
        """The scores are zero until they are filled in."""
        scores = np.zeros_like(episodes.candidates.log_weights)
        return cls(user_ids.gather(episodes.users), episodes.known, episodes.candidates, scores)

    def users(self, episodes: np.ndarray) -> int:
        return self.user_ids.gather(episodes).n_unique()

    def save(self, cloud: CloudFolder) -> None:
        columns = {
            "user_id": self.user_ids,
            "known": self.known,
            "rows": self.candidates.rows,
            "log_weights": self.candidates.log_weights,
            "scores": self.scores,
        }
        _own_file(cloud).write_table(pl.DataFrame(columns))

    @classmethod
    def load(cls, cloud: CloudFolder) -> ScoredEpisodes:
        table = _own_file(cloud).read_table()
        known, rows, log_weights, scores = (
            c.to_numpy(writable=True) for c in table.drop("user_id")
        )
        return cls(table["user_id"], known, Candidates(rows, log_weights), scores)


def _own_file(cloud: CloudFolder) -> Location:
    return cloud.episodes / f"worker-{team.rank()}-of-{team.size()}.parquet"
