import dataclasses

import msgspec
import numpy as np
import polars as pl
import pytest

from decocdr_ray.cloud.provider import Provider
from decocdr_ray.device import reranking
from decocdr_ray.device.cohort import DeviceLogs
from decocdr_ray.layout import SHARDS
from decocdr_ray.models import graphs
from decocdr_ray.models.metacdr.inputs import MAX_LOCAL_EVENTS
from decocdr_ray.protocol import Slate


@pytest.fixture(scope="module")
def opened(fitted_run):
    return Provider.open(fitted_run.cloud)


@pytest.fixture(scope="module")
def events(fitted_run):
    return pl.concat(fitted_run.devices.events(shard).read_table() for shard in range(SHARDS))


@pytest.fixture(scope="module")
def cohort_of(fitted_run, opened, synthetic):
    items, space = fitted_run.devices.items.read_table(), opened.recaller.model.shared.space

    def cohort(user_ids, events):
        logs = DeviceLogs(pl.Series(user_ids), events, items, synthetic.target, space)
        return logs.cohort(np.arange(len(user_ids)))

    return cohort


def test_a_device_gets_the_same_result_alone_as_in_any_cohort(opened, events, cohort_of):
    shared, rng = opened.recaller.model.shared, np.random.default_rng(0)
    everyone = [*events["user_id"].unique().sort()[:40], "no events at all"]

    def play(user_ids):
        cohort = cohort_of(user_ids, events.filter(pl.col("user_id").is_in(user_ids)))
        slates = opened.recaller.recall(opened.users, user_ids, 50)
        states = reranking.adapt(shared, cohort, slates)
        answers = graphs.answer(shared.regions, graphs.tensors(cohort.seen))
        return states.numpy(), reranking.score(shared, states, cohort, slates).scores, answers

    alone = {user_id: play([user_id]) for user_id in everyone}
    assert len({states.tobytes() for states, *_ in alone.values()}) == len(everyone)
    for size in (2, 7, len(everyone)):
        members = rng.permutation(everyone)[:size].tolist()
        for user_id, state, scores, answers in zip(members, *play(members), strict=True):
            np.testing.assert_allclose(state, alone[user_id][0][0], atol=1e-5)
            np.testing.assert_allclose(scores, alone[user_id][1][0], atol=1e-4)
            assert answers.equal(alone[user_id][2][0])


def test_a_slate_s_message_is_all_that_a_device_needs(opened, events, cohort_of):
    shared, user_ids = opened.recaller.model.shared, [events["user_id"][0]]
    cohort = cohort_of(user_ids, events)
    slates = opened.recaller.recall(opened.users, user_ids, 30)
    message = msgspec.json.decode(msgspec.json.encode(slates.message(0)), type=Slate)
    features = np.frombuffer(
        b"".join(item.features for item in message.items), shared.feature_layout
    )
    blank = np.zeros_like(slates.scores)
    received = dataclasses.replace(
        slates, trust=message.trust, features=features[None], scores=blank
    )
    ours, theirs = (
        reranking.score(shared, reranking.adapt(shared, cohort, s), cohort, s)
        for s in (slates, received)
    )
    assert np.array_equal(ours.scores, theirs.scores)
    assert [item.item_id for item in message.items] == slates.item_ids[0].tolist()


def test_impressions_are_negatives_and_never_support(opened, events, cohort_of, synthetic):
    shared = opened.recaller.model.shared
    user_ids = [events.filter(domain=synthetic.target)["user_id"][0]]
    own = events.filter(user_id=user_ids[0])
    shown = own.with_columns(positive=pl.col("domain") != synthetic.target)
    cohort = cohort_of(user_ids, shown)
    assert not cohort.seen["target_counts"].any()
    assert cohort.passed_over.any()

    slates = opened.recaller.recall(opened.users, user_ids, 30)
    without = dataclasses.replace(cohort, passed_over=cohort_of(user_ids, own).passed_over)
    assert not reranking.adapt(shared, cohort, slates).equal(
        reranking.adapt(shared, without, slates)
    )


def test_a_long_log_keeps_its_newest_items(fitted_run, cohort_of):
    items = fitted_run.devices.items.read_table().filter(domain="news")
    log = items.select(
        "item_id",
        "domain",
        user_id=pl.lit("u"),
        time=pl.int_range(pl.len()).cast(pl.Float64),
        position=pl.lit(None, pl.Int32),
        positive=True,
    )
    assert log.height > MAX_LOCAL_EVENTS
    kept, newest = (cohort_of(["u"], rows).seen for rows in (log, log.tail(MAX_LOCAL_EVENTS)))
    assert np.array_equal(kept["local_content"], newest["local_content"])


def test_a_limit_cuts_no_domain_off(fitted_run, cohort_of, synthetic):
    items = fitted_run.devices.items.read_table().filter(pl.col("domain") != synthetic.target)
    dated = pl.when(domain="news").then(1.0)
    log = items.select(
        "item_id",
        "domain",
        user_id=pl.lit("u"),
        time=dated,
        position=pl.lit(None, pl.Int32),
        positive=True,
    )
    domains = cohort_of(["u"], log).seen["local_domains"][0]
    assert np.bincount(domains).tolist() == [MAX_LOCAL_EVENTS // 2] * 2
