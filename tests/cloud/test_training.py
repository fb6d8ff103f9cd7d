import numpy as np
import polars as pl
import pytest
import torch

from decocdr_ray import Settings
from decocdr_ray.cloud.log import Clock, TargetLog
from decocdr_ray.cloud.training.episodes import POSITIVES, CandidateSampler, split
from decocdr_ray.cloud.training.neighbours import NEIGHBOURS, find_neighbours
from decocdr_ray.cloud.training.replay import Replay
from decocdr_ray.cloud.training.towers import RowAdagrad, TowerTrainer
from decocdr_ray.features.views import Views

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


def test_an_episode_s_features_know_nothing_after_its_cut():
    views, log = Views(0, 8, 0), random_log(0)
    packed = np.random.default_rng(0).integers(256, size=(ITEMS, 8), dtype=np.uint8)
    # Repeat visits leave the cut and the positives as they are, but would change the statistics.
    late = log.events.filter(pl.col("item") < 10).with_columns(clock=pl.lit(1.0))
    busier = TargetLog(log.user_ids, pl.concat([log.events, late]))

    def replay(log):
        torch.manual_seed(0)
        profiles = torch.zeros(len(log.user_ids), 8)
        towers = TowerTrainer(views, packed, views, 8, profiles)
        walk = Replay(log, True, views, packed, towers, profiles, np.random.default_rng(0))
        episodes, pool = walk.run(Settings(ranking={"cuts": 1}), lambda done: None)
        cold = episodes.known == 0
        statistics = np.full(pool.statistics.shape, np.nan)
        rows = episodes.candidates.rows[cold, POSITIVES:]
        statistics[rows] = episodes.features[cold, POSITIVES:, : statistics.shape[1]]
        return statistics[:10], pool.statistics[:10]

    (at_cut, at_end), (busier_at_cut, busier_at_end) = replay(log), replay(busier)
    assert np.array_equal(at_cut, busier_at_cut)
    assert not np.allclose(at_end, busier_at_end)
