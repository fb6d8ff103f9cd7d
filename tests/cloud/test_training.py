import numpy as np
import polars as pl
import pytest
import torch

from decocdr_ray import Settings
from decocdr_ray.cloud.audience import Audience
from decocdr_ray.cloud.log import Clock, TargetLog
from decocdr_ray.cloud.training.episodes import CandidateSampler, split
from decocdr_ray.cloud.training.lookalikes import find_lookalikes
from decocdr_ray.cloud.training.neighbours import NEIGHBOURS, find_neighbours
from decocdr_ray.cloud.training.replay import Replay
from decocdr_ray.cloud.training.towers import RowAdagrad, TowerTrainer
from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch

ITEMS = 90


def random_log(seed, users=60, events=1500):
    rng = np.random.default_rng(seed)
    rows = {
        "user_id": rng.integers(users, size=events).astype(str),
        "item_id": (ITEMS * rng.random(events) ** 2).astype(int).astype(str),
        "time": rng.random(events),
        "positive": True,
    }
    return TargetLog.of(pl.DataFrame(rows), pl.Series(np.arange(ITEMS).astype(str)), Clock("time"))


def test_an_update_touches_only_its_own_rows():
    table = RowAdagrad(100, 4)
    before = table.vectors.clone()
    table.update(torch.tensor([3, 7]), torch.ones(2, 4))
    assert (table.vectors < before).any(1).nonzero().flatten().tolist() == [3, 7]
    assert (table.vectors != before).sum() == 8


@pytest.mark.parametrize("seed", range(3))
def test_neighbours_are_the_strongest_of_a_dense_count(seed):
    histories = random_log(seed).histories()
    used = np.zeros((len(histories.lengths), ITEMS))
    used[histories.users, histories.entries.items] = 1
    weighted = used * (1 + used.sum(1, keepdims=True) / 10) ** -0.25 / np.sqrt(used.sum(0) + 2)
    dense = weighted.T @ weighted * (1 - np.eye(ITEMS))
    neighbours, affinities = find_neighbours(histories, used.sum(0), np.arange(ITEMS))
    np.testing.assert_allclose(affinities, -np.sort(-dense)[:, :NEIGHBOURS], atol=1e-3)
    real = affinities > 0
    np.testing.assert_allclose(
        affinities[real], np.take_along_axis(dense, neighbours, 1)[real], atol=1e-3
    )


def test_weighted_candidates_stand_for_every_unused_item():
    log, rng = random_log(0), np.random.default_rng(0)
    whole, past = log.histories(), log.histories(before=0.6)
    user = int(whole.lengths.argmax())
    own = split(past[user], whole.begun_between(user, 0.6, 1), rng)
    sampler = CandidateSampler(whole, log.histories(positive=False), 0.6, rng.random(ITEMS) + 0.1)
    repeats = 400
    sampled = sampler.sample(
        np.full(repeats, user), [own] * repeats, [np.arange(20)] * repeats, rng
    )
    weights = (
        np.bincount(sampled.rows.ravel(), np.exp(sampled.log_weights).ravel(), ITEMS) / repeats
    )
    expected = ~np.isin(np.arange(ITEMS), whole[user].items) | np.isin(
        np.arange(ITEMS), own.positives
    )
    np.testing.assert_allclose(weights, expected, atol=0.2)
    assert not np.isin(own.positives, [*own.visible.items, *own.hidden.items]).any()


def test_the_pool_at_a_cut_knows_nothing_after_it(monkeypatch):
    views, log = Views(0, 8, 0), random_log(0)
    packed = np.random.default_rng(0).integers(256, size=(ITEMS, 8), dtype=np.uint8)
    item = pl.col("item")
    shifted = pl.when(pl.col("clock") >= 0.6).then((item + 7) % ITEMS).otherwise(item)
    other_future = TargetLog(log.user_ids, log.events.with_columns(item=shifted))
    monkeypatch.setattr(Replay, "_cuts", lambda *_: np.array([[0.6, 1.0]]))
    pools, features = [], Audience.features
    monkeypatch.setattr(
        Audience, "features", lambda own, *a: pools.append(own.pool) or features(own, *a)
    )

    def replay(log):
        torch.manual_seed(0)
        profiles = torch.zeros(len(log.user_ids), 8)
        towers = TowerTrainer(views, packed, views, 8, profiles)
        walk = Replay(log, True, views, packed, towers, profiles, np.random.default_rng(0))
        _, at_end = walk.run(Settings(), lambda done: None)
        return pools[-1], at_end

    (ours, our_end), (theirs, their_end) = replay(log), replay(other_future)
    both = ours.affinities.any(axis=1) & theirs.affinities.any(axis=1)
    assert both.sum() > ITEMS / 2
    for name in ("statistics", "vectors", "neighbours", "affinities"):
        assert np.array_equal(getattr(ours, name)[both], getattr(theirs, name)[both])
        assert not np.array_equal(getattr(our_end, name)[both], getattr(their_end, name)[both])


def test_lookalikes_skip_the_item_itself_and_items_without_attributes():
    views = Views(0, 4, 0)
    packed = np.uint8([[9, 0, 0, 0], [9, 1, 0, 0], [9, 5, 0, 0], [9, 0, 0, 0], [0, 0, 0, 0]])
    found = [row[row >= 0].tolist() for row in find_lookalikes(views, packed, Sketch(views))]
    assert found == [[1, 2], [0, 2], [1, 0], [0, 1, 2], []]
