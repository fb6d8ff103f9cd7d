"""The contract that the product and every baseline keep."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.baselines.als import ALS, PooledALS
from decocdr_ray.evaluation.baselines.coded import Coded
from decocdr_ray.evaluation.baselines.conet import CoNet
from decocdr_ray.evaluation.baselines.fedcdr import FedCDR
from decocdr_ray.evaluation.baselines.fedct import FedCT
from decocdr_ray.evaluation.baselines.popularity import Popularity, RecentPopularity
from decocdr_ray.evaluation.baselines.single_domain import LR, SAMN, MMoE
from decocdr_ray.evaluation.baselines.tuning import Baseline, Context
from decocdr_ray.evaluation.method import Alone
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.scoring import score
from decocdr_ray.evaluation.splits import PAIR

TARGET_ONLY = [Popularity(), RecentPopularity(), ALS(), LR(), MMoE(), SAMN()]
CROSS_DOMAIN = [PooledALS(), CoNet(), FedCT(1.0), FedCDR(1.0), Product("again", follows=True)]


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda method: method.name)


def run(method, bench, task=None):
    bench = replace(bench, task=task or bench.task)
    return method.run(bench, Alone(bench))


@pytest.fixture(scope="module")
def rankings(study):
    return {method.name: run(method, study[0]) for method in TARGET_ONLY + CROSS_DOMAIN}


@pytest.fixture(scope="module")
def sampled(bench_of):
    return bench_of(candidates="sampled", negatives=7, users=40)[0].task


@each(TARGET_ONLY + CROSS_DOMAIN)
def test_everyone_gets_a_full_list_of_unseen_items(study, rankings, method):
    task, k = study[0].task, study[0].settings.feedback.slate_size
    for ranking in rankings[method.name]:
        lists = ranking.lists
        ranks = dict(lists.group_by("user_id").agg(pl.col("rank").sort()).iter_rows())
        assert ranks == {user: list(range(1, k + 1)) for user in task.users}
        assert not lists.select(PAIR).is_duplicated().any()
        assert lists.join(task.seen, on=PAIR).is_empty()
        assert lists.join(task.pool, on="item_id", how="anti").is_empty()


@each(TARGET_ONLY + CROSS_DOMAIN)
def test_it_beats_chance(study, rankings, method):
    for ranking in rankings[method.name]:
        assert score(study[0].task, ranking, None).users["gauc"].mean() > 0.53


@each(TARGET_ONLY + CROSS_DOMAIN)
def test_the_lists_repeat_whatever_the_held_out_items_are(study, rankings, method):
    task = study[0].task
    other = replace(task, truth=task.truth.with_columns(pl.col("item_id").reverse()))
    if method in TARGET_ONLY:
        other = other.with_domains(())
    for one, again in zip(rankings[method.name], run(method, study[0], other), strict=True):
        assert one.lists.equals(again.lists)


@each(CROSS_DOMAIN)
def test_local_events_reach_a_cold_users_list(study, rankings, method):
    cold = study[0].task.truth.filter(slice="cold")
    top = (
        rankings[method.name][-1]
        .lists.join(cold, on="user_id", how="semi")
        .filter(pl.col("rank") <= 10)
    )
    assert top.group_by("user_id").agg("item_id")["item_id"].n_unique() > 20


@each([Popularity(), FedCT(0.1), Product("sampled", follows=True)])
def test_given_candidates_are_all_that_is_ranked(study, sampled, method):
    for ranking in run(method, study[0], sampled):
        assert ranking.lists.select(PAIR).sort(PAIR).equals(sampled.candidates)


@each([LR(), MMoE(), SAMN(), CoNet()])
def test_every_parameter_gets_a_gradient(study, method):
    bench = study[0]
    profiles = bench.task.users.to_frame().with_columns(age=pl.col("user_id").str.tail(1))
    data = Coded(replace(bench.task, profiles=profiles))
    network = method.network(data, Context(bench, Alone(bench), 0))
    network.loss().backward()
    assert [name for name, w in network.named_parameters() if not w.grad.any()] == []


@pytest.mark.parametrize("kind", [FedCT, FedCDR])
def test_federated_rounds_improve_on_no_device_taking_part(study, rankings, kind):
    task, trained = study[0].task, rankings[kind(1.0).name][0]
    found, untrained = (score(task, r, None).users for r in (trained, run(kind(0), study[0])[0]))
    assert found["ndcg"].mean() > untrained["ndcg"].mean()
    assert trained.costs.pool_on_device and trained.costs.bytes_up > 100_000


class Fixed(Baseline):
    name = "fixed"

    def __init__(self, **grid):
        self.grid = grid

    def train(self, data, options, context):
        scores = options["weight"] * data.target.getnnz(axis=0)
        return lambda users: np.tile(scores, (len(users), 1))


def test_equal_scores_are_at_chance_even_if_ids_give_the_answer_away(bench_of):
    users = [f"u{n}" for n in range(1500)]
    events = pl.DataFrame({"user_id": "x", "item_id": [f"{n:03}" for n in range(100)]})
    truth = pl.DataFrame({"user_id": users, "item_id": "000"})
    bench, _ = bench_of(events.with_columns(domain=pl.lit("shop")), truth=truth)
    found = score(bench.task, run(Fixed(weight=[0.0]), bench)[0], None).users
    assert found["gauc"].mean() == pytest.approx(0.5, abs=0.03)
    assert found["recall"].mean() == pytest.approx(0.1, abs=0.03)


def test_scores_that_are_not_numbers_are_an_error(study):
    with pytest.raises(DecocdrError, match="fixed: gives scores that are not numbers"):
        run(Fixed(weight=[np.nan]), study[0])


def test_the_batch_size_changes_no_list(study):
    data = Coded(study[0].task)
    scores = np.random.default_rng(0).integers(-3, 3, data.target.shape)
    lists = [data.lists(scores.__getitem__, 20, batch) for batch in (7, None)]
    assert lists[0].equals(lists[1])
    first = lists[0].filter(rank=1)
    assert (
        scores[data.rows(first["user_id"]), data.item_ids.search_sorted(first["item_id"])] == 2
    ).all()


def test_tuning_picks_what_is_best_on_validation(bench_of):
    (ranking,) = run(Fixed(weight=[-1.0, 1.0, 0.0]), bench_of(trials=3)[0])
    assert ranking.details == {"options": {"weight": 1.0}, "trials": 3}


def test_an_item_with_half_of_all_rows_ranks_high(study, tmp_path):
    task = study[0].task
    own = task.events.filter(domain=task.target)
    star = task.pool["item_id"][17]
    task = replace(task, events=pl.concat([own, own.with_columns(item_id=pl.lit(star))]))
    cold = task.truth.filter(slice="cold")["user_id"].n_unique()
    for method in (Popularity(), ALS(), MMoE(), Product("star", stages=("raw",))):
        ranks = run(method, study[0], task)[0].lists.filter(item_id=star)["rank"]
        assert len(ranks) == cold and ranks.max() <= 10, method.name
