"""Frozen, typed settings. Unknown keys are errors."""

from __future__ import annotations

from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features import Kind
from decocdr_ray.privacy.settings import PrivacySettings
from decocdr_ray.protocol import DEFAULT_SLATE_SIZE, MAX_SLATE_SIZE
from decocdr_ray.storage import Location


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class FeatureSettings(Section):
    kinds: dict[str, Kind] = Field(
        default={}, description="Overrides the inferred kind of a column."
    )
    text_dims: int = Field(
        default=128, ge=16, le=1024, multiple_of=4, description="Size of the dense text vector."
    )
    align: bool | Literal["auto"] = Field(
        default="auto",
        description="Train aligned vectors; auto does so if the target's items have no attribute.",
    )


class RetrievalSettings(Section):
    dims: int | None = Field(
        default=None,
        ge=4,
        le=512,
        description="Size of a tower's vector; by default 64, or 128 above 50,000 items.",
    )
    epochs: float = Field(default=2, gt=0, description="Passes of the towers over the log.")
    candidates: int = Field(
        default=400, ge=10, description="Items that subnetwork A scores per user."
    )


class RankingSettings(Section):
    cuts: int = Field(
        default=20, ge=1, description="Moments at which the log is cut into episodes."
    )
    episodes: int = Field(
        default=24_000, ge=10, description="Most training episodes, over all cuts."
    )
    steps: int = Field(default=600, ge=1, description="Training steps of subnetwork A.")


class DeviceSettings(Section):
    meta_steps: int = Field(
        default=150, ge=0, description="Steps that meta-learn the shared model."
    )
    adapt_steps: int = Field(default=2, ge=0, le=16, description="Gradient steps on a device.")
    local_weight: float = Field(default=0.5, ge=0, le=1, description="Alpha of Eq. 8.")
    masking: float = Field(
        default=0.2, ge=0, lt=1, description="Share of features that the GFE hides."
    )
    pair_weight: float = Field(default=0.5, ge=0, description="Lambda of Eq. 6.")
    score: Literal["correction", "density"] = Field(
        default="correction",
        description="Correct the cloud's score, or rank by Eq. 10 alone as the paper does.",
    )
    without: tuple[Literal["gfe", "mel", "trans_gate"], ...] = Field(
        default=(), description="Modules to leave out of the score, for ablations."
    )


class FeedbackSettings(Section):
    rounds: int = Field(default=2, ge=0, description="Simulated feedback rounds.")
    slate_size: int = Field(default=DEFAULT_SLATE_SIZE, ge=1, le=MAX_SLATE_SIZE, description="K.")
    regions: int = Field(
        default=24, ge=2, le=256, description="Regions that a report chooses among."
    )
    steps: int = Field(
        default=200, ge=0, description="Training steps of subnetwork B. With 0 it moves nothing."
    )
    steering: bool = Field(default=True, description="Let reports add candidates.")
    covering: float = Field(
        default=4, ge=1, description="How many times reports count in a slate's second half."
    )


class ClusterSettings(Section):
    workers: int = Field(default=1, ge=1, le=16, description="Ray Train workers.")
    actors: int | None = Field(
        default=None, ge=1, description="Device actors; by default one per CPU."
    )
    gpus: bool | Literal["auto"] = Field(
        default="auto",
        description="Use GPUs; auto does so if one is free, and true waits for an autoscaler's.",
    )


class Settings(Section):
    data: DataSettings = DataSettings()
    features: FeatureSettings = FeatureSettings()
    alignment: AlignSettings = AlignSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    ranking: RankingSettings = RankingSettings()
    device: DeviceSettings = DeviceSettings()
    feedback: FeedbackSettings = FeedbackSettings()
    privacy: PrivacySettings = PrivacySettings()
    cluster: ClusterSettings = ClusterSettings()
    tuned_on: Literal["target", "pooled"] | None = Field(
        default=None, description="Which logs a sweep read to choose these settings."
    )

    @classmethod
    def from_file(cls, path: str) -> Settings:
        """Read YAML or JSON. Keys that are left out keep their defaults."""
        file = Location.of(path)
        if not file.exists() or file.is_folder():
            raise DecocdrError(f"{path}: no such file")
        try:
            return cls.model_validate(yaml.safe_load(file.read_bytes()) or {})
        except yaml.YAMLError as error:
            raise DecocdrError(f"{path}: {' '.join(str(error).split())}") from error
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg']}"
                for fault in error.errors()
            )
            raise DecocdrError(f"{path}: {'; '.join(faults)}") from error
