"""Every message that crosses between cloud and device."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_SLATE_SIZE = 100
MAX_SLATE_SIZE = 500  # the pool is the provider's asset

_NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store that character
Id = Annotated[str, Meta(min_length=1, max_length=512, pattern=_NO_NUL)]
Version = Annotated[str, Meta(max_length=10, pattern=r"^v[0-9]+$", examples=["v1"])]


class Filter(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Keeps the items that have this attribute, with a value that meets every condition given."""

    attribute: Id
    any_of: Annotated[tuple[str, ...], Meta(max_length=100)] | None = None
    min: float | None = None
    max: float | None = None


class RecallRequest(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """No field may depend on local data."""

    user_id: Id
    k: Annotated[int, Meta(ge=1, le=MAX_SLATE_SIZE)] = DEFAULT_SLATE_SIZE
    # Target items that the user has just used, the newest last. They are not stored.
    recent: Annotated[tuple[Id, ...], Meta(max_length=200)] = ()
    exclude: Annotated[tuple[Id, ...], Meta(max_length=1000)] = ()
    filters: Annotated[tuple[Filter, ...], Meta(max_length=8)] = ()
    include_seen: bool | None = None  # by default, as the endpoint is set up
    model_version: Version | None = None  # of the device model that will read the features


class SlateItem(Struct, frozen=True, gc=False):
    item_id: str
    score: float
    features: bytes  # first-step score, statistics and packed attributes; base64 in JSON


class Slate(Struct, frozen=True, kw_only=True):
    """Items in the cloud's order, best first."""

    slate_id: str = ""  # signed by the endpoint; simulated slates have none
    model_version: str  # chose and scored the items
    features_version: str = ""  # the device model that the features are packed for
    cold: bool  # the provider holds no event of this user
    trust: float  # from 0 to 1: how far local data has been found to predict target items
    items: list[SlateItem]


class Report(Struct, frozen=True, forbid_unknown_fields=True):
    """A randomized answer to a public question: the only message that depends on local data."""

    question: Annotated[int, Meta(ge=0)]
    answer: Annotated[int, Meta(ge=0)]
    epsilon: Annotated[float, Meta(gt=0)]  # infinite for exact feedback; in JSON, 1000


class Interaction(Struct, frozen=True, forbid_unknown_fields=True):
    """What a user did with an item of the target domain."""

    # Random; a retry repeats it.
    event_id: Annotated[str, Meta(min_length=1, max_length=64, pattern=_NO_NUL)]
    item_id: Id
    time: Annotated[float, Meta(ge=0)] | None = None  # seconds since 1970; by default, its arrival


class Feedback(Struct, frozen=True, forbid_unknown_fields=True):
    """Sending it again changes nothing: a slate takes one report, and an event id counts once."""

    user_id: Id
    slate_id: Annotated[str, Meta(min_length=1)]
    report: Report | None = None
    interactions: Annotated[list[Interaction], Meta(max_length=MAX_SLATE_SIZE)] = []
    # Of the device model that made the report; by default the slate's `features_version`.
    model_version: Version | None = None
