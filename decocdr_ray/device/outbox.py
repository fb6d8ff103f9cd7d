"""Feedback that waits on the device until the endpoint has stored it."""

import logging

from msgspec.structs import replace

from decocdr_ray.device.endpoint import Endpoint, Refused
from decocdr_ray.device.store import Store
from decocdr_ray.protocol import Feedback

CLICKS = 500  # beyond that, the oldest are given up; the budget bounds the reports
_CLICKS_TOGETHER = 50
_HOPELESS = (400, 403, 410, 413, 422)
_LOG = logging.getLogger("decocdr_ray.device")


def queued(outbox: tuple[Feedback, ...], feedback: Feedback) -> tuple[Feedback, ...]:
    """Each message holds one report or one click."""
    clicks = [waiting for waiting in outbox if not waiting.report]
    if not feedback.report and len(clicks) >= CLICKS:
        outbox = tuple(waiting for waiting in outbox if waiting is not clicks[0])
    return (*outbox, feedback)


def send_all(store: Store, endpoint: Endpoint) -> None:
    """Oldest first. What is sent is what was stored, so a retry tells nothing new."""
    while outbox := store.read().outbox:
        first = outbox[0]
        sent = [first]
        if not first.report:
            sent = [f for f in outbox if f.slate_id == first.slate_id and not f.report]
            del sent[_CLICKS_TOGETHER:]
        try:
            endpoint.send(replace(first, interactions=[i for f in sent for i in f.interactions]))
        except Refused as refusal:
            if refusal.status not in _HOPELESS:
                raise
            _LOG.warning("feedback was given up: %s", refusal)
        with store.edit() as state:
            state.outbox = tuple(waiting for waiting in state.outbox if waiting not in sent)
