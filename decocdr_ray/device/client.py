"""The client that an app uses. It needs neither torch nor Ray."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from decocdr_ray.device import outbox
from decocdr_ray.device.endpoint import Endpoint, Unreachable
from decocdr_ray.device.fetching import fetch_slate
from decocdr_ray.device.memory import Event, entry_of, remember
from decocdr_ray.device.personal import PersonalModel, open_model
from decocdr_ray.device.showing import Ranked, Reason, place_of, ranked, reasons
from decocdr_ray.device.store import State, Store
from decocdr_ray.errors import DecocdrError
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.privacy.settings import PrivacySettings
from decocdr_ray.protocol import DEFAULT_SLATE_SIZE, Feedback, Interaction, RecallRequest, Slate

__all__ = ["Device", "Endpoint", "Event", "PrivacySettings", "Ranked", "Reason"]


class Device:
    """One person's side, kept in the file `path`. Events in the domain `target` are the
    provider's own; all others are local. Only `recommend`, `report` and `flush` use the network.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        endpoint: Endpoint,
        *,
        target: str = "target",
        privacy: PrivacySettings | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._privacy = privacy or PrivacySettings()
        if self._privacy.exact:
            raise DecocdrError("exact feedback is for simulations; a real device always randomizes")
        self._endpoint, self._target, self._clock = endpoint, target, clock
        self._store = Store(path)
        self._cached: PersonalModel | None = None
        self.offline = False  # whether the last `recommend` fell back on the slate before

    def record(
        self,
        domain: str,
        item_id: str,
        attributes: Mapping[str, object],
        time: float | None = None,
    ) -> None:
        """The person used this item. Attributes count if target items have ones of that name."""
        self.record_all([Event(domain, item_id, attributes, time)])

    def record_all(self, events: Iterable[Event]) -> None:
        """Many events in one write. None of them is ever sent."""
        entries = [entry_of(event, self._clock()) for event in events]
        with self._store.edit() as state:
            state.entries = remember(state.entries, entries, self._target)

    def recommend(self, k: int = DEFAULT_SLATE_SIZE, **request: Any) -> list[Ranked]:
        """Fetch a slate and re-rank it; without a network, re-rank the last one.

        `request` holds further fields of `RecallRequest`. The provider sees them.
        """
        try:
            fields = msgspec.to_builtins({**request, "user_id": self._endpoint.user_id, "k": k})
            wanted = msgspec.convert(fields, RecallRequest)
        except (TypeError, msgspec.ValidationError) as error:
            raise DecocdrError(f"not a valid request: {error}") from error
        with suppress(Unreachable):
            self.flush()  # first, so that the slate reflects it
        try:
            fetch_slate(self._store, self._endpoint, wanted)
            self.offline = False
        except Unreachable:
            if self._store.read().slate is None:
                raise
            self.offline = True
        return [item for item in self.rerank() if item.item_id not in wanted.exclude][:k]

    def rerank(self) -> list[Ranked]:
        """The last slate, best first. A model that has never adapted here does so first."""
        state, slate = self._adapted()
        scores = self._personal(state).scores(slate, state.weights) if slate.items else None
        return ranked(slate, scores)

    def adapt(self) -> None:
        """Fit the device's own weights to all that it has recorded."""
        with self._store.edit() as state:
            slate = _slate_of(state)
            if slate.items:
                state.weights = self._personal(state).adapt(slate)

    def explain(self, item_id: str, most: int = 3) -> list[Reason]:
        """The local items that lift this item of the last slate, the strongest first."""
        state, slate = self._adapted()
        effects = self._personal(state).effects(slate, state.weights, place_of(slate, item_id))
        return reasons(effects)[:most]

    def click(self, item_id: str) -> None:
        """The person took this item of the last slate. The provider will be told, as it is."""
        with self._store.edit() as state:
            slate = self._remember_shown(state, item_id, taken=True)
            if not state.opted_out:
                click = Interaction(secrets.token_hex(16), item_id, self._clock())
                feedback = Feedback(self._endpoint.user_id, slate.slate_id, interactions=[click])
                state.outbox = outbox.queued(state.outbox, feedback)

    def skip(self, item_id: str) -> None:
        """The person saw this item of the last slate and passed it over. That stays here."""
        with self._store.edit() as state:
            self._remember_shown(state, item_id, taken=False)

    def report(self) -> bool:
        """Make a randomized report if the budget allows one, then send all that is queued.

        Whether it made one. A slate takes one report. Call this on a schedule that doesn't
        depend on local data, such as after every `recommend`.
        """
        report = None
        with self._store.edit() as state:
            slate, now = _slate_of(state), self._clock()
            if state.model and not (state.opted_out or state.reported == slate.slate_id):
                personal, ledger = self._personal(state), Ledger(list(state.ledger.charges))
                options, noise = personal.model.manifest.answers, secrets.SystemRandom()
                if report := ledger.release(personal.answers(), options, self._privacy, now, noise):
                    user_id, version = self._endpoint.user_id, state.model.version
                    feedback = Feedback(user_id, slate.slate_id, report, model_version=version)
                    state.outbox = outbox.queued(state.outbox, feedback)
                    state.ledger, state.reported = ledger, slate.slate_id
        with suppress(Unreachable):
            self.flush()
        return report is not None

    def flush(self) -> None:
        """Send the queued feedback. After an error, what was not acknowledged stays queued."""
        outbox.send_all(self._store, self._endpoint)

    @property
    def queued(self) -> int:
        return len(self._store.read().outbox)

    @property
    def budget(self) -> float:
        """The epsilon that the device may still spend now."""
        return self._store.read().ledger.left(self._privacy, self._clock())

    def opt_out(self, out: bool = True) -> None:
        """From now on fetch and re-rank, but send no report and no click, not even queued ones."""
        with self._store.edit() as state:
            state.opted_out, state.outbox = out, () if out else state.outbox

    def erase(self) -> None:
        """Forget everything but the opt-out and the spent budget, which says nothing of events."""
        with self._store.edit() as state:
            state.entries, state.outbox, state.weights, state.reported = (), (), b"", ""
            state.model = state.slate = self._cached = None

    def close(self) -> None:
        self._store.close()
        self._endpoint.close()

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _adapted(self) -> tuple[State, Slate]:
        state = self._store.read()
        if not state.weights:
            self.adapt()
            state = self._store.read()
        return state, _slate_of(state)

    def _personal(self, state: State) -> PersonalModel:
        assert state.model is not None  # it is stored together with the slate
        model, cached = open_model(state.model.bundle), self._cached
        if cached is None or cached.model is not model or cached.entries is not state.entries:
            self._cached = cached = PersonalModel(model, state.entries, self._target)
        return cached

    def _remember_shown(self, state: State, item_id: str, *, taken: bool) -> Slate:
        slate = _slate_of(state)
        features = self._personal(state).model.features([slate.items[place_of(slate, item_id)]])
        event = Event(self._target, item_id, positive=taken)
        entry = entry_of(event, self._clock(), features["content"].tobytes())
        state.entries = remember(state.entries, [entry], self._target)
        return slate


def _slate_of(state: State) -> Slate:
    if state.slate is None:
        raise DecocdrError("the device has no slate yet: call `recommend` first")
    return state.slate
