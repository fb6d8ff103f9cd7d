"""The other direction: how much of the provider's pool one device can collect."""

import math

from msgspec import Struct

from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.users import Lately
from decocdr_ray.protocol import DEFAULT_SLATE_SIZE, RecallRequest
from decocdr_ray.serving.settings import ServingSettings

_MOST_SLATES = 40
_USER = "collector"


class Exposure(Struct, frozen=True):
    pool: int
    k: int
    by_repeating: int  # distinct items from asking the same again and again
    collected: int  # by claiming to have used every item so far, which keeps it out of later slates
    slates: int  # that this took
    seconds: float  # that the rate limit makes them take, on one replica
    seconds_for_pool: float  # if all further slates were as full of new items


def measure_exposure(provider: Provider, limits: ServingSettings) -> Exposure:
    """Asks the endpoint's own recall code, and works out the time from its limits."""
    pool, request = len(provider.recaller.model.item_ids), RecallRequest(_USER, limits.max_k)

    def ask(used: set[str]) -> set[str]:
        lately = Lately(used=[(item_id, 1, 0.0) for item_id in sorted(used)])
        return {item.item_id for item in provider.slates([request], {_USER: lately})[0].items}

    collected: set[str] = set()
    slates = 0
    while slates < _MOST_SLATES and (new := ask(collected) - collected):
        collected, slates = collected | new, slates + 1

    def seconds(slates: float) -> float:
        # A recall counts once for every default slate that it holds, and its feedback once.
        requests = slates * (math.ceil(limits.max_k / DEFAULT_SLATE_SIZE) + 1)
        return max(requests - limits.burst, 0) / limits.rate

    return Exposure(
        pool=pool,
        k=limits.max_k,
        by_repeating=len(ask(set()) | ask(set()) | ask(set())),
        collected=len(collected),
        slates=slates,
        seconds=seconds(slates),
        seconds_for_pool=seconds(slates * pool / len(collected)),
    )
