import numpy as np
import polars as pl
import torch

from decocdr_ray.config import FeatureSettings
from decocdr_ray.features.aligned import write_values
from decocdr_ray.features.kinds import count_unreadable
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.closeness import Sketch, kernels

VECTORS = np.random.default_rng(0).normal(size=(6, 10))
PLAIN = pl.DataFrame(
    {
        "item_id": list("abcdef"),
        "title": [f"thing {n}" for n in range(6)],
        "price": list("123456"),
        "lat": [f"40.{n}" for n in range(6)],
        "lon": ["-74"] * 6,
    }
)


def fitted(rows):
    space = FeatureSpace.fit(rows, "item_id", FeatureSettings())
    return space, space.views.unpack(space.encode(rows))


def test_a_value_keeps_the_direction_and_leaves_the_other_views_alone():
    space, content = fitted(PLAIN.with_columns(write_values(VECTORS)))
    plain_space, plain = fitted(PLAIN)
    directions = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    np.testing.assert_allclose(content[:, space.views.spans["aligned"]], directions, atol=0.01)

    views = space.views.plain
    assert views == plain_space.views
    assert torch.equal(kernels(views, content, content), kernels(views, plain, plain))
    sketch = Sketch(views)
    assert torch.equal(sketch(content), sketch(plain))


def test_what_is_no_vector_of_the_usual_size_is_missing_and_counted():
    values = [*write_values(VECTORS[:2]), "v1:AAE=", "v1:?", "v2:AAAAAAAAAAAAAQ==", None]
    rows = PLAIN.with_columns(aligned_vector=pl.Series(values))
    space, content = fitted(rows)
    assert content[:, space.views.spans["aligned"]].any(1).tolist() == [True] * 2 + [False] * 4
    assert count_unreadable(rows, space.kinds) == {"aligned_vector": 3}

    rows = PLAIN.with_columns(aligned_vector=pl.lit("[0.1, 0.2]"))
    space, _ = fitted(rows)
    assert space.views.aligned == 0
    assert count_unreadable(rows, space.kinds) == {"aligned_vector": 6}
