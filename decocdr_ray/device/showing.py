"""What an app gets to show: a slate in the device's order, and the reasons for an item."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from decocdr_ray.device.memory import Entry
from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import Slate


class Ranked(msgspec.Struct, frozen=True, gc=False):
    item_id: str
    score: float
    cloud_rank: int  # its place in the slate as sent, from 1


class Reason(NamedTuple):
    domain: str
    item_id: str
    attributes: dict[str, str]
    effect: float  # what this local item adds to the score, relative to the rest of the slate


def ranked(slate: Slate, scores: np.ndarray | None) -> list[Ranked]:
    """The best first. Without scores, the cloud's order stands."""
    if scores is None:
        return [Ranked(i.item_id, i.score, place) for place, i in enumerate(slate.items, 1)]
    order = np.argsort(-scores, kind="stable")
    item_ids = [slate.items[place].item_id for place in order.tolist()]
    return list(map(Ranked, item_ids, scores[order].tolist(), (order + 1).tolist()))


def reasons(effects: Iterable[tuple[Entry, float]]) -> list[Reason]:
    """The items with an effect above zero, the strongest first."""
    found = (Reason(e.domain, e.item_id, dict(e.attributes), lift) for e, lift in effects)
    return sorted((each for each in found if each.effect > 0), key=lambda each: -each.effect)


def place_of(slate: Slate, item_id: str) -> int:
    for place, item in enumerate(slate.items):
        if item.item_id == item_id:
            return place
    raise DecocdrError(f"{item_id!r} is not an item of the last slate")
