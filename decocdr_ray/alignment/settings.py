"""The settings of all steps of alignment."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class AlignSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min_visitors: int = Field(
        default=5,
        ge=1,
        le=1_000_000,
        description="An exported item has this many visitors, and none has more than one part in "
        "this many of its events.",
    )
    rule: Literal["significance", "paper"] = Field(
        default="significance", description="Test each pair, or use the paper's thresholds."
    )
    window: int = Field(
        default=600, ge=1, le=6 * 3600, description="Seconds before and after an anchor's event."
    )
    support: int = Field(
        default=10, ge=0, description="The paper's rule asks for more events of an anchor."
    )
    confidence: float = Field(
        default=0.5, ge=0, lt=1, description="The paper's rule asks for more confidence."
    )
    lift: float = Field(default=2, ge=1, description="A pair has more lift than this.")
    false_discoveries: float = Field(
        default=0.05, gt=0, lt=1, description="Share of false pairs that the test allows."
    )
    dims: int = Field(default=100, ge=2, le=1024, description="Size of the anchor's vectors.")
    context: int = Field(
        default=5, ge=1, le=100, description="Skip-gram's reach in a user's events."
    )
    epochs: int = Field(default=10, ge=1, le=1000, description="Passes of skip-gram over a log.")
    anchors: Literal["weighted", "strongest"] = Field(
        default="weighted", description="What an item with several anchors copies."
    )
