"""What the endpoint and its operator say to each other. A device's messages are in `protocol`."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from decocdr_ray.protocol import Id, Interaction, Version
from decocdr_ray.serving.store.releases import Experiment

Value = Annotated[str, Meta(max_length=20_000)] | bool | int | float | None


class _Request(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Error(Struct):
    error: str


class Done(Struct):
    status: str = "ok"


class Readiness(Struct):
    """This replica's view."""

    live: str
    loaded: list[str]
    refused: list[str]  # versions that it should serve and could not load


class User(_Request, frozen=True):
    user_id: Id


class TokenRequest(_Request, frozen=True):
    user_id: Id
    lifetime_seconds: Annotated[int, Meta(ge=1, le=30 * 86_400)] = 86_400


class Token(Struct):
    token: str
    expires: int  # Unix time


class Interactions(_Request, frozen=True):
    """What the provider saw for itself, outside any slate."""

    user_id: Id
    interactions: Annotated[list[Interaction], Meta(max_length=1000)]


class UserData(Struct):
    """All that the cloud holds on one user. The first three come from the training logs."""

    events: list[dict[str, Any]]
    profile: list[dict[str, Any]]
    simulated_reports: list[dict[str, Any]]
    interactions: list[dict[str, Any]]
    reports: list[dict[str, Any]]
    exposures: list[dict[str, Any]]


class Item(_Request, frozen=True):
    item_id: Id


class ItemChange(_Request, frozen=True):
    """A field that is left out stays as it is. `attributes` replaces all of them, except that
    `aligned_vector` stays unless it is named."""

    item_id: Id
    attributes: Annotated[dict[str, Value], Meta(max_length=200)] | None = None
    hidden: bool | None = None


class ItemChanges(_Request, frozen=True):
    items: Annotated[list[ItemChange], Meta(min_length=1, max_length=1000)]


class Named(_Request, frozen=True):
    version: Version


class Incoming(_Request, frozen=True):
    """A run that has been copied into this run's folder `cloud/incoming`."""

    name: Annotated[str, Meta(max_length=100, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]


class Versions(Struct):
    live: str
    earlier: list[str]  # a rollback returns to the last
    challenger: str | None
    origins: dict[str, str]  # by version: fit, retrained, imported or damaged


class Split(_Request, frozen=True):
    challenger: Version
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.5  # of the users


class Which(_Request, frozen=True):
    id: Annotated[int, Meta(ge=0)] = 0  # 0 is the latest


class ArmResult(Struct):
    version: str
    users: int
    slates: int
    conversions: int  # slates that led to an interaction
    rate: float | None
    rate_interval: tuple[float, float] | None


class Results(Struct):
    """Intervals are at 95%. They are null while there is too little to tell."""

    experiment: Experiment
    control: ArmResult
    challenger: ArmResult
    lift: float | None  # the challenger's rate over the control's, less 1
    lift_interval: tuple[float, float] | None


class KeyState(Struct):
    id: str
    created: int  # Unix time
    retired: bool


class Keys(Struct):
    keys: list[KeyState]  # the one that signs is first
