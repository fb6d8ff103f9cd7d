"""What an operator may choose about the endpoint."""

from __future__ import annotations

import os
from collections.abc import Mapping

from pydantic import Field, SecretStr, ValidationError

from decocdr_ray.config import Section
from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import MAX_SLATE_SIZE

DATABASE_VARIABLE = "DECOCDR_DATABASE_URL"


class ServingSettings(Section):
    database: SecretStr = Field(
        default_factory=lambda: SecretStr(os.environ.get(DATABASE_VARIABLE, "")),
        description="A PostgreSQL or SQLite URL; by default a SQLite file in the run.",
    )
    include_seen: bool = Field(
        default=False, description="Whether slates may hold items that the user has used."
    )
    filterable: tuple[str, ...] | None = Field(
        default=None, description="Attributes that filters may name; by default the model's."
    )
    max_k: int = Field(
        default=MAX_SLATE_SIZE, ge=1, le=MAX_SLATE_SIZE, description="The largest slate."
    )
    rate: float = Field(default=5, gt=0, description="Requests a second, per user and replica.")
    burst: int = Field(default=100, ge=5, description="Requests that a user may save up.")
    min_replicas: int = Field(default=1, ge=1, description="The fewest replicas.")
    max_replicas: int | None = Field(
        default=None, ge=1, description="The most replicas; by default one per CPU."
    )
    idle_seconds: float = Field(default=120, gt=0, description="Wait before a replica is stopped.")
    poll_seconds: float = Field(
        default=0.5, gt=0, le=60, description="How often a replica looks for new versions and keys."
    )

    @classmethod
    def of(cls, values: Mapping[str, object]) -> ServingSettings:
        """None stands for the default. An error never quotes a value, which may be a password."""
        try:
            given = {name: value for name, value in values.items() if value is not None}
            settings = cls.model_validate(given)
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise DecocdrError("; ".join(faults)) from None
        if settings.max_replicas and settings.max_replicas < settings.min_replicas:
            raise DecocdrError("max_replicas is below min_replicas")
        return settings
