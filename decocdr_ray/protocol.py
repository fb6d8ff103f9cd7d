"""Every message that crosses between cloud and device."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_SLATE_SIZE = 100
MAX_SLATE_SIZE = 500  # the pool is the provider's asset


class RecallRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """No field may depend on local data."""

    user_id: Annotated[str, Meta(min_length=1, max_length=512)]
    k: Annotated[int, Meta(ge=1, le=MAX_SLATE_SIZE)] = DEFAULT_SLATE_SIZE


class SlateItem(Struct, frozen=True, gc=False):
    item_id: str
    score: float
    features: bytes  # first-step score, statistics and packed attributes; base64 in JSON


class Slate(Struct, frozen=True, kw_only=True):
    slate_id: str = ""  # signed by the endpoint; simulated slates have none
    model_version: str
    cold: bool  # the provider holds no event of this user
    trust: float  # from 0 to 1: how far local data has been found to predict target items
    items: list[SlateItem]


class Report(Struct, frozen=True, forbid_unknown_fields=True):
    """A randomized answer to a public question: the only message that depends on local data."""

    question: int
    answer: int
    epsilon: float  # infinite for exact feedback


class Interaction(Struct, frozen=True, forbid_unknown_fields=True):
    """What a user did with an item of the target domain."""

    event_id: Annotated[str, Meta(min_length=1, max_length=64)]  # random; a retry repeats it
    item_id: Annotated[str, Meta(min_length=1, max_length=512)]
    time: float | None = None  # seconds since 1970; by default, when it arrives


class Feedback(Struct, frozen=True, forbid_unknown_fields=True):
    """Sending it again changes nothing: a slate takes one report, and an event id counts once."""

    user_id: Annotated[str, Meta(min_length=1, max_length=512)]
    slate_id: Annotated[str, Meta(min_length=1)]
    report: Report | None = None
    interactions: Annotated[list[Interaction], Meta(max_length=MAX_SLATE_SIZE)] = []
