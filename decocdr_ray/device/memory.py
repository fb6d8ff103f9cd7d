"""What a real device remembers of its events: the newest distinct items, up to a fixed size."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.features.views import PLACE_DIMS, Views

LOCAL_ITEMS = 400
TARGET_ITEMS = 64  # taken, and as many passed over
NAME_LENGTH = 512
ATTRIBUTES = 64
ITEM_CHARACTERS = 4096  # of an item's attributes, names included; the longest values are cut


class Event(NamedTuple):
    """The person used an item or, if not `positive`, saw it and passed it over."""

    domain: str
    item_id: str
    attributes: Mapping[str, object] = {}
    time: float | None = None  # seconds since 1970; by default, now
    positive: bool = True


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """All events with one item."""

    domain: str
    item_id: str
    attributes: dict[str, str]
    time: float
    uses: int
    packed: bytes = b""  # a target item's attributes, as a slate gave them


def entry_of(event: Event, now: float, packed: bytes = b"") -> Entry:
    for name in (event.domain, event.item_id, *event.attributes):
        if not (isinstance(name, str) and 0 < len(name) <= NAME_LENGTH):
            raise DecocdrError(
                f"domains, item ids and attribute names are text of 1 to {NAME_LENGTH} "
                f"characters, not {name!r:.60}"
            )
    time = now if event.time is None else event.time
    if not (isinstance(time, int | float) and math.isfinite(time)):
        raise DecocdrError(f"an event's time is seconds since 1970, not {time!r:.60}")
    domain, item_id, attributes = _text(event.domain), _text(event.item_id), event.attributes
    return Entry(domain, item_id, _bounded(attributes), float(time), int(event.positive), packed)


def remember(entries: Iterable[Entry], new: Iterable[Entry], target: str) -> tuple[Entry, ...]:
    merged = {(entry.domain, entry.item_id): entry for entry in entries}
    for entry in new:
        if not (entry.uses or entry.domain == target):
            continue  # the model has no use for local items that were passed over
        old = merged.get((entry.domain, entry.item_id))
        merged[entry.domain, entry.item_id] = entry if old is None else _merge(old, entry)

    # Each domain gives up its oldest items, and the largest domains first.
    groups: Counter[tuple[str, bool]] = Counter()
    local, own = [], []
    for entry in sorted(merged.values(), key=lambda entry: -entry.time):
        groups[group := (entry.domain, entry.uses > 0)] += 1
        if entry.domain != target:
            local.append((groups[group], entry))
        elif groups[group] <= TARGET_ITEMS:
            own.append(entry)
    local.sort(key=lambda turn: turn[0])
    return (*own, *(entry for _, entry in local[:LOCAL_ITEMS]))


def carried_over(
    entries: Iterable[Entry], old: FeatureSpace, new: FeatureSpace
) -> tuple[Entry, ...]:
    """For a new model. Of a click or a skip the device has only the packed item, so each part of
    that stays if both spaces give it the same size.

    Whatever the spaces hold, this must not raise: that would tell of the entries.
    """
    sizes = _part_sizes(old.views), _part_sizes(new.views)
    placed = old.views.place == PLACE_DIMS and len(old.centre) == len(new.centre) == 3

    def carried(packed: bytes) -> bytes:
        parts, start = [], 0
        for before, now in zip(*sizes, strict=True):
            parts.append(packed[start : start + now] if before == now else bytes(now))
            start += before
        text, facts, place, vector = parts
        if placed and any(place):  # it is measured from the centre
            with np.errstate(all="ignore"):
                moved = np.frombuffer(place, "<f4") + np.append(
                    np.subtract(old.centre, new.centre), 0
                )
                place = moved.astype("<f4").tobytes()
        whole = text + facts + place + vector
        return whole if any(whole) else b""

    return tuple(replace(e, packed=carried(e.packed)) if e.packed else e for e in entries)


def _part_sizes(views: Views) -> list[int]:
    others = [views.facts, 4 * views.place, views.aligned]
    return [views.packed_bytes - sum(others), *others]


def _merge(old: Entry, new: Entry) -> Entry:
    return Entry(
        new.domain,
        new.item_id,
        new.attributes or old.attributes,
        max(old.time, new.time),
        old.uses + new.uses,
        new.packed or old.packed,
    )


def _bounded(attributes: Mapping[str, object]) -> dict[str, str]:
    values = {_text(name): _text(value) for name, value in attributes.items() if value is not None}
    room = ITEM_CHARACTERS - sum(map(len, values))
    if len(values) > ATTRIBUTES or room < ITEM_CHARACTERS // 2:
        raise DecocdrError(f"an item takes at most {ATTRIBUTES} attributes, with short names")
    for done, name in enumerate(sorted(values, key=lambda name: len(values[name]))):
        values[name] = values[name][: room // (len(values) - done)]
        room -= len(values[name])
    return {name: value for name, value in values.items() if value}


def _text(value: object) -> str:
    """A list reads as its members. Half a surrogate pair could not be stored."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text.encode(errors="replace").decode().strip()
