import numpy as np
import polars as pl
import pytest

from decocdr_ray.alignment.following import follow_anchor
from decocdr_ray.alignment.measuring import cross_recall, random_anchors
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import export_timeline
from decocdr_ray.alignment.vectors import Vectors, train_anchor, train_follower
from decocdr_ray.errors import DecocdrError

SETTINGS = AlignSettings(epochs=5)
QUICK = AlignSettings(epochs=1)


@pytest.fixture(scope="module")
def anchor(planted):
    return train_anchor(planted.domain("shop"), SETTINGS, 0)


def test_the_anchor_depends_on_the_seed_and_not_on_the_order_of_rows(planted, anchor):
    events = planted.domain("shop")
    again = train_anchor(events.sample(fraction=1, shuffle=True, seed=0), SETTINGS, 0)
    assert anchor.values.shape == (events["item_id"].n_unique(), 100)
    assert again.item_ids.equals(anchor.item_ids)
    assert np.array_equal(again.values, anchor.values)
    assert not np.allclose(train_anchor(events, SETTINGS, 1).values, anchor.values)


def test_paired_items_keep_their_anchors_vectors(planted, anchor):
    pairs = pl.DataFrame(
        [("shop-1", "news-1", 1.0), ("shop-2", "news-2", 3.0), ("shop-3", "news-2", 1.0)],
        ["anchor_item_id", "follower_item_id", "weight"],
        orient="row",
    )
    one, two, three = anchor.values[anchor.rows_of(pairs["anchor_item_id"])]
    for mode, second in (("strongest", two), ("weighted", 0.75 * two + 0.25 * three)):
        settings = QUICK.model_copy(update={"anchors": mode})
        follower = train_follower(planted.domain("news"), pairs, anchor, settings, 0)
        copied = follower.values[follower.rows_of(pairs["follower_item_id"])]
        assert np.array_equal(copied[0], one)
        np.testing.assert_allclose(copied[1], second, atol=1e-6)
    with pytest.raises(DecocdrError, match="no pair joins"):
        train_follower(planted.domain("places"), pairs, anchor, QUICK, 0)


def test_a_long_history_is_read_to_its_end():
    items = [f"early-{n % 5000}" for n in range(12_000)] + [f"late-{n % 50}" for n in range(2000)]
    events = pl.select(
        item_id=pl.Series(items), user_id=pl.lit("u"), positive=True, position=None
    ).with_columns(time=pl.int_range(pl.len()))
    vectors = train_anchor(events, AlignSettings(epochs=10), 0)
    late = vectors.values[vectors.item_ids.str.starts_with("late").to_numpy()]
    assert np.linalg.norm(late, axis=1).min() > 0.2  # untrained, about 0.06


def test_centring_removes_what_all_items_share():
    vectors = Vectors(pl.Series(["a", "b"]), np.array([[9.0, 1], [9, -1]]))
    assert vectors.centred().values.tolist() == [[0, 1], [0, -1]]


def test_recall_by_hand():
    def rows(*pairs):
        return pl.DataFrame(pairs, ["user_id", "item_id"], orient="row")

    theirs = Vectors(pl.Series(["east", "north"]), np.eye(2))
    ours = Vectors(pl.Series(["e", "far", "n"]), np.array([[1, 0], [9, 9], [0, 1]]))
    known = rows(("a", "east"), ("b", "north"), ("only known", "east"))
    wanted = rows(("a", "e"), ("a", "far"), ("b", "n"), ("only wanted", "n"))
    assert cross_recall(known, theirs, wanted, ours, top=1) == 0.75


def test_aligned_vectors_rerank_a_cold_users_slate_and_random_anchors_do_not(planted, anchor):
    shop, news = planted.domain("shop"), planted.domain("news")
    ours, theirs = export_timeline(shop, 5, "shop"), export_timeline(news, 5, "news")
    followed = follow_anchor(ours, anchor, theirs, news, SETTINGS, 0)
    control = train_follower(news, random_anchors(followed.pairs, anchor, 0), anchor, SETTINGS, 0)
    popular = shop.group_by("item_id").len().sort("len", "item_id", descending=True)["item_id"]

    def recall(vectors, slate):
        cold = planted.truth.filter(slice="cold")
        return cross_recall(
            news, vectors.centred(), cold, anchor.centred().only(popular.head(slate)), top=10
        )

    raw = recall(control, 10)
    assert recall(followed.vectors, 100) > 1.5 * raw
    assert recall(control, 100) < raw
