"""What a recall may ask for, and the items that an operator changes meanwhile."""

import polars as pl
import pytest

from decocdr_ray.serving.tokens import mint_token

from .harness import Site, bearer, copy_of, ids

AWKWARD = ["a'b", "'; DROP TABLE items; --", "007", "7", "NA", "1e5", "a/../b?c", "%", "ü\n", ":x"]


@pytest.fixture(scope="module")
def http(pristine, tmp_path_factory):
    """For tests that change nothing."""
    with Site(copy_of(pristine, tmp_path_factory.mktemp("run")), "") as site:
        yield site.replica()


@pytest.fixture(scope="module")
def items(pristine):
    return pristine.items.read_table().with_columns(pl.col("price").cast(pl.Float64))


@pytest.fixture(scope="module")
def seen(pristine, user):
    return set(pristine.events(0).read_table().filter(user_id=user)["item_id"])


def only(category):
    return [{"attribute": "category", "any_of": [category]}]


def test_a_slate_holds_exactly_the_eligible_items_if_they_are_few(http, items, user, seen):
    category = items.filter(item_id=min(seen))["category"][0]
    passing = set(items.filter(pl.col("price").is_between(5, 30), category=category)["item_id"])
    excluded = sorted(passing - seen)[:3]
    filters = [*only(category), {"attribute": "price", "min": 5, "max": 30}]
    asked = {"filters": filters, "exclude": [*excluded, "unknown"]}

    eligible = passing - seen - set(excluded)
    assert sorted(ids(http.recall(user, k=500, **asked))) == sorted(eligible)
    assert 5 < len(eligible) < 500
    five = ids(http.recall(user, k=5, **asked))
    assert len(five) == 5
    assert set(five) < eligible
    assert http.recall(user, filters=only("no such category")).items == []


def test_exclusions_are_made_up_for(http, user):
    first = ids(http.recall(user, k=300))
    second = ids(http.recall(user, k=300, exclude=first))
    assert len({*first, *second}) == 600


def test_seen_items_come_only_when_asked_for(http, sqlite_site, user, seen):
    assert not seen & set(ids(http.recall(user, k=500)))
    assert seen & set(ids(http.recall(user, include_seen=True)))
    repeating = sqlite_site.replica(include_seen=True)
    assert seen & set(ids(repeating.recall(user)))
    assert not seen & set(ids(repeating.recall(user, include_seen=False)))


def test_recent_events_shape_one_slate_and_are_not_stored(http, items):
    category = items["category"][0]
    alike = items.filter(category=category)["item_id"].to_list()
    cold, warm = http.recall("new", k=30), http.recall("new", k=30, recent=[*alike[:8], "unknown"])
    assert (cold.cold, warm.cold) == (True, False)
    assert not set(alike[:8]) & set(ids(warm))
    assert len(set(ids(warm)) & set(alike)) > len(set(ids(cold)) & set(alike)) + 5
    assert ids(http.recall("new", k=30)) == ids(cold)
    assert http.recall("new", recent=["unknown"]).cold


def test_a_slate_of_100_stays_under_32_kb_on_the_wire(http, user):
    reply = http.post("/v1/recall", json={"user_id": user})
    assert len(reply.json()["items"]) == 100
    assert int(reply.headers["Content-Length"]) < 32_000
    for encodings in ("identity", "gzip;q=0"):
        plain = http.post(
            "/v1/recall", json={"user_id": user}, headers={"Accept-Encoding": encodings}
        )
        assert "Content-Encoding" not in plain.headers


def test_the_operator_caps_k_filters_and_each_users_rate(sqlite_site):
    http = sqlite_site.replica(max_k=300, filterable=("category",), burst=10, rate=0.01)

    def recall(user_id, **fields):
        headers = bearer(mint_token(sqlite_site.cloud, user_id))
        return http.post("/v1/recall", json={"user_id": user_id, **fields}, headers=headers)

    assert "limit of 300" in recall("a", k=301).json()["error"]
    assert "only on: category" in recall("a", filters=[{"attribute": "price"}]).json()["error"]
    assert [recall("b").status_code for _ in range(11)] == 10 * [200] + [429]
    assert 90 < int(recall("b").headers["Retry-After"]) <= 100
    assert [recall("c", k=300).status_code for _ in range(4)] == 3 * [200] + [429]
    assert all(http.recall("b").items for _ in range(11))  # an admin is not limited


def test_items_change_on_every_replica_and_outlast_restarts_and_versions(site, items, other_run):
    first, second = site.replica(), site.replica(poll_seconds=60)
    category = items["category"][0]
    hidden, moved = ids(second.recall("new", filters=only(category)))[:2]  # now that it is cached
    first.put_items(
        {"item_id": hidden, "hidden": True},
        {"item_id": moved, "attributes": {"category": "novel", "price": 3}},
        {"item_id": "added", "attributes": {"category": "novel", "title": "x", "lat": None}},
        {"item_id": "only hidden", "hidden": True},
    )

    def check(http):
        assert sorted(ids(http.recall("new", filters=only("novel")))) == ["added", moved]
        assert not {hidden, moved} & set(ids(http.recall("new", filters=only(category))))
        everything = ids(http.recall("new", k=500))
        everything += ids(http.recall("new", k=500, exclude=everything))
        assert set(everything) == set(items["item_id"]) - {hidden} | {"added"}

    check(second)
    http = site.restart()
    check(http)
    http.promote(http.operator.publish(other_run.cloud))
    check(http)
    assert http.ask("GET /v1/items", item_id=moved) == {
        "item_id": moved,
        "attributes": {"category": "novel", "price": "3"},
        "hidden": False,
    }
    http.put_items({"item_id": hidden, "hidden": False}, {"item_id": "added", "hidden": True})
    assert hidden in ids(http.recall("new", filters=only(category)))
    assert http.ask("GET /v1/items", item_id="added")["attributes"]["title"] == "x"


def test_a_hidden_item_is_reached_by_no_path(sqlite_site, user, seen):
    http = sqlite_site.replica()
    report = {"question": 0, "answer": 1, "epsilon": 8}
    http.feedback(user, http.recall(user), report=report).raise_for_status()
    hidden = set(ids(http.recall(user, k=200, include_seen=True))) | seen
    http.put_items(*({"item_id": item_id, "hidden": True} for item_id in hidden))
    slate = http.recall(user, k=500, include_seen=True)
    assert len(slate.items) == min(500, 700 - len(hidden))
    assert not hidden & set(ids(slate))


def test_an_added_item_reaches_those_who_like_its_kind(sqlite_site, pristine):
    http, items = sqlite_site.replica(), pristine.items.read_table()
    models = items.gather_every(70).to_dicts()
    liked = [model.pop("item_id") for model in models]
    http.put_items(*({"item_id": f"twin {n}", "attributes": own} for n, own in enumerate(models)))
    slates = [http.recall("new", recent=[item_id]) for item_id in liked]
    assert sum(f"twin {n}" in ids(slate) for n, slate in enumerate(slates)) >= 8
    assert not any(item_id.startswith("twin") for item_id in ids(http.recall("new", k=20)))


def test_awkward_names_stay_mere_text(site):
    http = site.replica(filterable=tuple(AWKWARD))
    http.put_items(*({"item_id": name, "attributes": {name: name}} for name in AWKWARD))
    for name in AWKWARD:
        slate = http.recall(name, filters=[{"attribute": name, "any_of": [name]}])
        assert slate.cold
        assert ids(slate) == [name]
        events = [{"event_id": name, "item_id": name}]
        http.feedback(name, slate, interactions=events).raise_for_status()
        assert not http.recall(name).cold  # one event is enough
    http.ask("DELETE /v1/users", user_id="%")
    for name in AWKWARD:
        stored = [(row["event_id"], row["item_id"]) for row in http.export(name)["interactions"]]
        assert stored == ([] if name == "%" else [(name, name)])
    assert http.post("/v1/recall", json={"user_id": "a\0b"}).status_code == 422
