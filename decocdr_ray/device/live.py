"""Plays a shard's simulated users against a live endpoint, each through a real client."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from decocdr_ray.data.schema import LISTS
from decocdr_ray.device.client import Device, Endpoint, Event, PrivacySettings
from decocdr_ray.device.endpoint import Unreachable
from decocdr_ray.device.inputs import moment_of_events
from decocdr_ray.layout import DevicesFolder

_PATIENCE = 3  # devices in a row without any slate, before the endpoint counts as down


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    """Of `devices`, `slates`, `reports`, rounds played `offline`, devices left `without a slate`,
    and feedback that is still `queued`."""
    seconds: list[float] = field(default_factory=list)
    """Of each `Device.recommend`, retries and downloads included."""
    lists: pl.DataFrame = field(default_factory=LISTS.to_frame)
    """`user_id, item_id, rank, score`: the top of each device's last list."""

    def __add__(self, other: "Tally") -> "Tally":
        lists = pl.concat([self.lists, other.lists])
        return Tally(self.counts + other.counts, self.seconds + other.seconds, lists)


@dataclass(frozen=True)
class LiveFleet:
    devices: DevicesFolder
    states: Path  # a file per device, so its budget lasts from one play to the next
    target: str
    url: str
    token: Callable[[str], str]
    privacy: PrivacySettings
    k: int
    rounds: int
    top: int
    timeout: float
    retries: int

    def play(self, shard: int, user_ids: list[str]) -> Tally:
        """In a round a device fetches, re-ranks and reports. It invents no clicks."""
        events = self.devices.events(shard).read_table().filter(pl.col("user_id").is_in(user_ids))
        items = self.devices.items.read_table().join(events, ["domain", "item_id"], "semi")
        attributes = {(row.pop("domain"), row.pop("item_id")): row for row in items.to_dicts()}
        logs = events.select(
            "user_id", "domain", "item_id", moment_of_events(self.target), "positive"
        ).rows_by_key("user_id")
        tally, rows, failures = Tally(), [], 0
        for user_id in user_ids:
            own = [Event(d, i, attributes.get((d, i), {}), t, p) for d, i, t, p in logs[user_id]]
            tally.counts["devices"] += 1
            try:
                with self._device(user_id, own) as device:
                    self._play_rounds(device, tally)
                    best = enumerate(device.rerank()[: self.top], 1)
                    rows += [(user_id, item.item_id, rank, item.score) for rank, item in best]
                failures = 0
            except Unreachable:
                tally.counts["without a slate"] += 1
                if (failures := failures + 1) == min(_PATIENCE, len(user_ids)):
                    raise
        tally.lists = pl.DataFrame(rows, LISTS, orient="row")
        return tally

    def _play_rounds(self, device: Device, tally: Tally) -> None:
        for _ in range(self.rounds):
            started = time.perf_counter()
            device.recommend(self.k)
            tally.seconds.append(time.perf_counter() - started)
            tally.counts["offline" if device.offline else "slates"] += 1
            tally.counts["reports"] += device.report()
        tally.counts["queued"] += device.queued

    def _device(self, user_id: str, events: list[Event]) -> Device:
        file = self.states / f"{hashlib.sha256(user_id.encode()).hexdigest()[:32]}.db"
        token = self.token(user_id)
        endpoint = Endpoint(self.url, user_id, token, timeout=self.timeout, retries=self.retries)
        if not file.exists():
            # Under another name first, so that a worker that dies leaves no device half made.
            with Device(draft := file.with_suffix(".new"), endpoint, target=self.target) as device:
                device.erase()
                device.record_all(events)
            draft.rename(file)
        return Device(file, endpoint, target=self.target, privacy=self.privacy)
