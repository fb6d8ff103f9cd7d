import numpy as np
import polars as pl
import pytest
import torch

from decocdr_ray.config import FeatureSettings
from decocdr_ray.features.kinds import count_unreadable
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.features.views import WORD_BUCKETS
from decocdr_ray.models.closeness import exact_text_cosines, kernels

COUNT = 40
CATALOGUE = pl.DataFrame(
    {
        "item_id": [str(n) for n in range(COUNT)],
        "title": [f"plain thing number{n}" for n in range(COUNT)],
        "brand": ["Acme Tools", "Bolt"] * (COUNT // 2),
        "seller_id": ["1", "2"] * (COUNT // 2),
        "price": ["—" if n < 10 else f"{n}.5" for n in range(COUNT)],
        "latitude": [f"{40.7 + n / 1000}" for n in range(COUNT)],
        "lng": ["-74.0"] * COUNT,
    }
)


@pytest.fixture(scope="module")
def space():
    return FeatureSpace.fit(CATALOGUE, "item_id", FeatureSettings())


def vectors(space, **columns):
    return space.views.unpack(
        space.encode(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))
    )


def test_kinds_are_inferred_and_can_be_overridden(space):
    assert list(space.kinds.values()) == ["text", "category", "category", "number", "lat", "lon"]
    assert count_unreadable(CATALOGUE, space.kinds) == {"price": 10}
    other = FeatureSpace.fit(CATALOGUE, "item_id", FeatureSettings(kinds={"lng": "ignore"}))
    assert (other.kinds["latitude"], other.views.place) == ("number", 0)


def test_a_row_is_encoded_alike_in_any_company(space):
    together = space.encode(CATALOGUE)
    assert np.array_equal(space.encode(CATALOGUE.reverse()), together[::-1])
    assert np.array_equal(space.encode(CATALOGUE[3]), together[3:4])


@pytest.mark.parametrize(
    ("column", "anchor", "near", "far"),
    [
        ("title", "Slow cooker stews", "everyday slow COOKER recipes", "bicycle repair manual"),
        ("title", "東京の料理", "料理の本", "自転車修理"),
        ("brand", "Never Seen", " never seen", "Bolt"),
        ("price", "15", "17", "38"),
    ],
)
def test_like_values_are_nearer_than_unlike_ones(space, column, anchor, near, far):
    first, second, third = vectors(space, **{column: [anchor, near, far]})
    assert first @ second > first @ third + 0.25


def test_exact_text_cosines_are_those_of_the_word_counts(space):
    titles = ["red hat", "red red cap thing", "", "plain blue hat", "number7 cap", "hat"]
    packed = space.encode(pl.DataFrame({"title": titles})).reshape(2, 3, -1)
    buckets, weights = space.views.words(packed)
    dense = torch.zeros(2, 3, WORD_BUCKETS).scatter_add(-1, buckets, weights)
    found = exact_text_cosines(space.views, packed, packed[::-1, :2].copy())
    np.testing.assert_allclose(found, dense @ dense.flip(0)[:, :2].transpose(1, 2), atol=1e-6)
    assert found.max() > 0.3


def test_places_resolve_metres_anywhere_on_earth(space):
    places = vectors(space, latitude=["-33.8600", "-33.8609"], lng=["151.2", "151.2"])[:, -4:]
    assert np.linalg.norm(places[0] - places[1]) == pytest.approx(0.1, abs=0.003)


def test_a_missing_attribute_is_close_to_nothing(space):
    blank = vectors(space, title=[None, "", "?"], latitude=["40.7", None, "x"])
    assert not blank.any()
    described = space.views.unpack(space.encode(CATALOGUE))
    assert kernels(space.views, blank, torch.cat([blank, described])).max() <= 1e-3
