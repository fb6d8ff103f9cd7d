import dataclasses

import faiss
import numpy as np
import polars as pl
import pytest

from decocdr_ray import DecocdrError
from decocdr_ray.cloud.index import EXACT_UP_TO, build_index
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.retrieval import item_keys, user_queries
from decocdr_ray.protocol import RecallRequest


@pytest.fixture(scope="module")
def provider(fitted_run):
    return Provider.open(fitted_run.cloud)


def ids(slate):
    return [item.item_id for item in slate.items]


def test_a_request_gets_the_same_slate_in_any_batch(provider):
    requests = [RecallRequest(f"user-{n}", k) for n, k in enumerate([1, 5, 500, 40, 100, 7, 300])]
    for request, together in zip(requests, provider.slates(requests), strict=True):
        (alone,) = provider.slates([request])
        assert len(set(ids(together))) == request.k
        assert set(ids(together)) == set(ids(alone))
        assert [i.score for i in together.items] == pytest.approx(
            [i.score for i in alone.items], abs=1e-3
        )


def test_an_unknown_user_is_told_that_the_slate_is_cold(provider, fitted_run):
    known = fitted_run.cloud.events(0).read_table()["user_id"][0]
    slates = provider.slates([RecallRequest(known), RecallRequest("nobody")])
    assert [slate.cold for slate in slates] == [False, True]


def test_a_profile_shapes_the_slate_of_a_user_without_events(provider, fitted_run):
    profiles = fitted_run.cloud.profiles.read_table()
    slates = provider.slates([RecallRequest(user_id) for user_id in profiles["user_id"]])
    cold = profiles.with_columns(top=pl.Series([str(ids(s)[:20]) for s in slates])).filter(
        [s.cold for s in slates]
    )
    assert cold["top"].n_unique() == cold["segment"].n_unique() > 1


def test_an_item_without_events_is_recalled_for_its_attributes(provider, fitted_run, synthetic):
    events = pl.read_csv(synthetic.events, infer_schema=False).filter(domain=synthetic.target)
    slates = provider.slates([RecallRequest(user_id) for user_id in events["user_id"].unique()])
    recalled = {item_id for slate in slates for item_id in ids(slate)}
    unused = set(fitted_run.cloud.items.read_table()["item_id"]) - set(events["item_id"])
    assert (recalled & unused) - set(ids(provider.slates([RecallRequest("nobody")])[0]))


def test_the_padding_of_an_index_never_becomes_an_item(provider):
    model = provider.recaller.model
    empty = dataclasses.replace(model.retriever, index=faiss.IndexFlatIP(model.retriever.index.d))
    recaller = Recaller(dataclasses.replace(model, retriever=empty), "v0")
    slates = recaller.recall(provider.users, ["nobody"], 700)
    assert sorted(slates.item_ids[0]) == model.item_ids.to_list()


def test_a_large_index_tunes_itself_against_exact_search():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(200, 16))
    vectors = centres[rng.integers(200, size=EXACT_UP_TO + 2000)]
    vectors = (vectors + 0.5 * rng.normal(size=vectors.shape)).astype(np.float32)
    pool, tuning, fresh = vectors[200:], vectors[:100], vectors[100:200]
    index = build_index(pool, tuning, 50)
    _, exact = faiss.knn(fresh, pool, 50, faiss.METRIC_INNER_PRODUCT)
    _, found = index.search(fresh, 50)
    assert index.nprobe < index.nlist / 4
    assert np.mean([np.isin(a, b).mean() for a, b in zip(exact, found, strict=True)]) > 0.93


def test_an_index_finds_popular_items_in_few_lists():
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(EXACT_UP_TO + 2000, 32)) / 32**0.5
    keys = item_keys(tastes, 2 * rng.exponential(size=len(tastes)))
    tuning, fresh = np.split(user_queries(tastes[:400].astype(np.float32)), 2)
    index = build_index(keys, tuning, 50)
    _, exact = faiss.knn(fresh, keys, 50, faiss.METRIC_INNER_PRODUCT)
    faiss.cvar.indexIVF_stats.reset()
    _, found = index.search(fresh, 50)
    assert faiss.cvar.indexIVF_stats.ndis / len(fresh) < 0.05 * len(keys)
    assert np.mean([np.isin(a, b).mean() for a, b in zip(exact, found, strict=True)]) > 0.95


def test_scores_that_are_not_numbers_are_an_error(fitted_run):
    broken = Provider.open(fitted_run.cloud)
    broken.recaller.model.first_step.ranker.standardize.scale.fill_(np.nan)
    with pytest.raises(DecocdrError, match="not numbers"):
        broken.slates([RecallRequest("nobody")])
