from types import SimpleNamespace

import pytest

from decocdr_ray.serving import rates
from decocdr_ray.serving.tokens import mint_token

from .harness import bearer, ids


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(rates, "time", clock)
    return clock


def test_interactions_are_charged_and_waiting_as_told_always_ends(sqlite_site, clock):
    http = sqlite_site.replica(rate=0.3, burst=5)
    slate, own = http.recall("u", k=500), bearer(mint_token(sqlite_site.cloud, "u"))
    events = [{"event_id": str(n), "item_id": item} for n, item in enumerate(ids(slate))]
    feedback = {"user_id": "u", "slate_id": slate.slate_id, "interactions": events}

    def waits(method, path, **message):
        told = []
        while (reply := http.request(method, path, headers=own, **message)).status_code == 429:
            told.append(int(reply.headers["Retry-After"]))
            clock.now += told[-1]
            assert len(told) <= 2
        assert reply.status_code == 200
        return told

    assert waits("POST", "/v1/recall", json={"user_id": "u", "k": 200}) == []
    assert waits("POST", "/v1/recall", json={"user_id": "u", "k": 500}) == [7]  # for 2 requests
    assert waits("GET", "/v1/users?user_id=u") == [4, 13]
    assert waits("POST", "/v1/feedback", json=feedback) == [4, 13]  # it costs ten bursts
    assert waits("POST", "/v1/recall", json={"user_id": "u"}) == [157]
    assert len(http.export("u")["interactions"]) == 500
