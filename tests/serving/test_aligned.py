"""A run whose items have aligned vectors in place of attributes."""

from base64 import b64decode

import numpy as np
import pytest

from decocdr_ray.alignment.planted import planted_logs
from decocdr_ray.cloud.provider import read_device_model
from decocdr_ray.features.aligned import COLUMN, write_values
from decocdr_ray.serving.gathering import write_logs

from .harness import Site, copy_of

DIMS = 8
NEW = write_values(np.arange(DIMS)[None] - 3.0)[0]


@pytest.fixture(scope="module")
def pristine(fit_in_process, quick_settings, tmp_path_factory):
    events = tmp_path_factory.mktemp("planted") / "events.csv"
    planted = planted_logs(users=200, items=60, pairs=20, seed=1)
    planted.events.filter(domain="shop").write_csv(events)
    settings = quick_settings(
        alignment={"dims": DIMS, "epochs": 1},
        retrieval={"epochs": 1},
        ranking={"cuts": 2, "episodes": 200, "steps": 5},
        device={"meta_steps": 2},
        feedback={"steps": 2, "rounds": 0},
    )
    return fit_in_process(settings, events=events, items=None, profiles=None).cloud


@pytest.fixture(scope="module")
def trained(pristine):
    return dict(pristine.items.read_table()["item_id", COLUMN].drop_nulls().rows())


def sent_vectors(http):
    """What a device finds in the features of every item."""
    layout = read_device_model(http.operator.cloud, "v1").feature_layout
    return {
        item.item_id: np.frombuffer(item.features, layout)["content"].tobytes()[-DIMS:]
        for item in http.recall("new", k=500).items
    }


def as_sent(values):
    return {item_id: b64decode(value[3:]) or bytes(DIMS) for item_id, value in values.items()}


def test_slates_carry_the_vectors_that_the_fit_made(pristine, trained, tmp_path):
    with Site(copy_of(pristine, tmp_path / "run"), "") as site:
        assert len(set(trained.values())) > 30
        assert sent_vectors(site.replica()).items() >= as_sent(trained).items()


def test_a_vector_stays_until_a_change_names_it(site, trained):
    http, (kept, replaced, removed, *_) = site.replica(), trained
    http.put_items(
        {"item_id": replaced, "attributes": {COLUMN: NEW}},
        {"item_id": removed, "attributes": {COLUMN: None}},
        {"item_id": "added", "attributes": {COLUMN: NEW, "colour": "red"}},
    )
    expected = {kept: trained[kept], replaced: NEW, removed: "", "added": NEW}
    http.put_items(*({"item_id": item_id, "attributes": {"price": 3}} for item_id in expected))

    for replica in (http, site.replica()):
        assert sent_vectors(replica).items() >= as_sent(expected).items()
        for item_id, value in expected.items():
            shown = replica.ask("GET /v1/items", item_id=item_id)["attributes"]
            assert shown == {COLUMN: value, "price": "3"}

    write_logs(http.operator, site.cloud.retraining, {})
    retrained = site.cloud.retraining.items.read_table()
    assert dict(retrained["item_id", COLUMN].drop_nulls().rows()) == {
        item_id: value for item_id, value in (trained | expected).items() if value
    }


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({COLUMN: "v1:AAE="}, f"no vector of {DIMS} dimensions"),
        ({COLUMN: 0.5}, f"no vector of {DIMS} dimensions"),
        ({"^a$": "x"}, "cannot be the name"),
        ({"item_id": "x"}, "cannot be the name"),
    ],
)
def test_a_change_that_the_model_cannot_read_is_refused(sqlite_site, trained, attributes, cause):
    http, item_id = sqlite_site.replica(), min(trained)
    reply = http.put("/v1/items", json={"items": [{"item_id": item_id, "attributes": attributes}]})
    assert (reply.status_code, cause in reply.json()["error"]) == (422, True)
    assert http.ask("GET /v1/items", item_id=item_id)["attributes"] == {COLUMN: trained[item_id]}
