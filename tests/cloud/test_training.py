import copy

import numpy as np
import polars as pl
import pytest
import torch

from decocdr_ray import Settings
from decocdr_ray.cloud.audience import Audience
from decocdr_ray.cloud.log import Clock, Histories, History, TargetLog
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


@pytest.mark.parametrize("before", [0, 0.5, np.inf])
def test_histories_hold_each_pair_before_the_cut_once_and_the_newest_first(before):
    log = random_log(0)
    events = log.events.with_columns(pl.col("clock").round(1), positive=pl.int_range(1500) % 5 > 0)
    clock = pl.col("clock")
    expected = (
        events.filter("positive", clock < before)
        .group_by("user", "item")
        .agg(pl.len(), last=clock.max(), first=clock.min())
        .sort("user", "last", "item", descending=[False, True, False])
    )
    found = TargetLog(log.user_ids, events).histories(before)
    assert (
        list(zip(found.users, *found.entries, found.first_clocks, strict=True)) == expected.rows()
    )


def test_an_update_touches_only_its_own_rows():
    table = RowAdagrad(torch.zeros(100, 4), 1.0)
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
        Audience,
        "features",
        lambda own, *a: pools.append(copy.deepcopy(own.pool)) or features(own, *a),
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
    assert found == [[3, 1, 2], [0, 2], [1, 0], [0, 1, 2], []]


def test_items_with_the_same_attributes_are_each_other_s_lookalikes():
    views, kind = Views(0, 4, 0), np.arange(60) % 3
    packed = np.uint8([[9, 0, 0, 0], [0, 9, 0, 0], [0, 0, 0, 0]])[kind]
    found = find_lookalikes(views, packed, Sketch(views))
    assert set(found[found >= 0]) == set(np.flatnonzero(kind < 2))
    assert all((kind[row[row >= 0]] == kind[item]).all() for item, row in enumerate(found))
    assert (found[kind == 2] == -1).all()


def test_a_large_pool_finds_nearly_the_lookalikes_of_an_exact_search(monkeypatch):
    rng, views = np.random.default_rng(0), Views(0, 32, 0)
    points = rng.normal(size=(40, 32))[np.arange(4000) % 40] + 0.4 * rng.normal(size=(4000, 32))
    packed = (25 * points).clip(-127, 127).astype(np.int8).view(np.uint8)
    exact = find_lookalikes(views, packed, Sketch(views))
    monkeypatch.setattr("decocdr_ray.cloud.training.lookalikes.EXACT_UP_TO", 100)
    grouped = find_lookalikes(views, packed, Sketch(views))
    assert np.mean([np.isin(a, b).mean() for a, b in zip(exact, grouped, strict=True)]) > 0.95


def grouped_log(groups, rng):
    """Each of 40 users a group keeps to its 30 items. Item i is in group i % groups."""
    users = np.repeat(np.arange(40 * groups), 8)
    items = users % groups + groups * rng.random((40 * groups, 30)).argsort()[:, :8].ravel()
    zeros = np.zeros(len(users))
    histories = Histories(
        np.arange(0, len(users) + 1, 8), users, History(items, zeros, zeros), zeros
    )
    return histories, np.bincount(items, minlength=31 * groups)  # nobody used a group's last item


@pytest.mark.parametrize("pairs_at_first", [None, 0, 16])
def test_the_start_finds_groups_of_items_that_have_no_attributes(pairs_at_first):
    torch.manual_seed(0)
    rng, views = np.random.default_rng(0), Views(0, 1, 0)
    histories, users = grouped_log(12, rng)
    towers = TowerTrainer(views, np.zeros((372, 1), np.uint8), views, 16, torch.zeros(480, 1))
    if pairs_at_first is not None:  # the first cut may have next to nothing before it
        early = slice(pairs_at_first)
        offsets, entries = histories.offsets.clip(max=pairs_at_first), histories.entries.pick(early)
        past = Histories(offsets, histories.users[early], entries, entries.clocks)
        towers.train(past, np.bincount(entries.items, minlength=372), 3, rng)
    towers.train(histories, users, 0, rng)
    vectors = towers.item_vectors()[:360]
    nearest = np.argsort(-vectors @ vectors.T)[:, 1:11]
    assert (nearest % 12 == np.arange(360)[:, None] % 12).mean() > 0.95


def test_an_item_that_nobody_used_lands_with_those_of_like_attributes():
    torch.manual_seed(0)
    rng, views = np.random.default_rng(0), Views(0, 12, 0)
    histories, users = grouped_log(12, rng)
    packed = (rng.integers(30, size=(372, 12)) + 90 * np.eye(12)[np.arange(372) % 12]).astype("u1")
    towers = TowerTrainer(views, packed, Views(0, 1, 0), 16, torch.zeros(480, 1))
    towers.train(histories, users, 20, rng)
    vectors = towers.item_vectors()
    assert ((vectors[360:] @ vectors[:360].T).argmax(1) % 12).tolist() == list(range(12))
    towers.fit_item_tower(histories, users)
    added_later = towers.items(views.unpack(packed[360:])).detach().numpy()
    assert ((added_later @ vectors[:360].T).argmax(1) % 12).tolist() == list(range(12))
