"""How an evaluation holds events out and scores lists."""

from typing import Literal

from pydantic import Field

from decocdr_ray.config import Section
from decocdr_ray.evaluation.splits import Cut


class Protocol(Section):
    cut: Cut | None = Field(
        default=None, description="By default by time, or by each user's order, or at random."
    )
    held_out: float = Field(default=0.2, gt=0, lt=1, description="Share of target events.")
    thin: bool = Field(
        default=False, description="Make a third of the users cold and a third sparse."
    )
    candidates: Literal["pool", "sampled", "impressions"] = Field(
        default="pool", description="What each method ranks."
    )
    negatives: int = Field(default=100, ge=1, description="Sampled candidates per user.")
    top: int = Field(default=10, ge=1, le=500, description="N of Recall@N and NDCG@N.")
    users: int = Field(default=20_000, ge=1, description="Most users to score, drawn at random.")
    trials: int = Field(default=6, ge=1, description="Most settings that a baseline tries.")
    category: str | None = Field(
        default=None, description="The column for diversity; by default the first category."
    )
    seed: int = Field(default=0, ge=0, lt=2**32)
