"""Filters, hidden items and added ones, on the model alone."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from decocdr_ray.cloud import mapped
from decocdr_ray.cloud.catalogue import Catalogue, ItemState
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.protocol import Filter, RecallRequest

MILLION = 1_000_000


def ids(provider, **fields):
    (slate,) = provider.slates([RecallRequest("nobody", **fields)])
    return [item.item_id for item in slate.items]


def test_a_filter_that_allows_three_items_of_a_million(fitted_run):
    small = Provider.open(fitted_run.cloud)
    model, numbers = small.recaller.model, pl.int_range(MILLION, eager=True)
    # Every row is a view of the first, so that a million of them take no memory.
    arrays = {
        name: np.broadcast_to(array[0], (MILLION, *array.shape[1:]))
        for name, array in model.pool.arrays().items()
    }
    items = pl.DataFrame({"item_id": numbers, "number": numbers}).cast(pl.String)
    large = dataclasses.replace(
        model,
        item_ids=items["item_id"],
        pool=model.pool.with_arrays(arrays),
        retriever=dataclasses.replace(model.retriever, by_appeal=np.arange(MILLION)),
    )
    provider = Provider(fitted_run.cloud, Catalogue(large, "v0", items), small.users)
    last = (Filter("number", min=MILLION - 3),)
    assert sorted(ids(provider, filters=last)) == ["999997", "999998", "999999"]
    assert len(ids(provider, filters=last, k=2)) == 2
    provider.catalogue.apply([ItemState("999998", None, hidden=True)])
    assert sorted(ids(provider, filters=last)) == ["999997", "999999"]


def test_any_changes_and_request_give_exactly_what_is_eligible(fitted_run):
    provider, table = Provider.open(fitted_run.cloud), fitted_run.cloud.items.read_table()
    prices = {item_id: float(price) for item_id, price in table["item_id", "price"].rows()}
    hidden = set()
    item = some.sampled_from([*table["item_id"][:40], *(f"new {n}" for n in range(40))])
    price = some.integers(0, 60)

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(
        changes=some.dictionaries(item, some.tuples(price, some.booleans()), max_size=8),
        highest=price | some.none(),
        exclude=some.lists(item),
        recent=some.lists(item),
        k=some.integers(1, 500),
    )
    def check(changes, highest, exclude, recent, k):
        states = [ItemState(key, {"price": str(p)}, hide) for key, (p, hide) in changes.items()]
        provider.catalogue.apply(states)
        for item_id, attributes, hide in states:
            prices[item_id] = float(attributes["price"])
            (hidden.add if hide else hidden.discard)(item_id)
        filters = () if highest is None else (Filter("price", max=highest),)
        eligible = {key for key, own in prices.items() if highest is None or own <= highest}
        eligible -= {*hidden, *exclude, *recent}
        found = ids(provider, k=k, filters=filters, exclude=tuple(exclude), recent=tuple(recent))
        assert len(set(found)) == len(found) == min(k, len(eligible))
        assert set(found) <= eligible

    check()


def test_a_filtered_slate_is_still_personal(fitted_run):
    provider, table = Provider.open(fitted_run.cloud), fitted_run.cloud.items.read_table()
    dear = (Filter("price", min=5),)
    for (_,), own in table.group_by("category"):
        found = ids(provider, k=20, filters=dear, recent=tuple(own["item_id"][:10]))
        assert len(set(found) & set(own["item_id"])) >= 8


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of mappings")
def test_replicas_share_the_arrays_and_not_their_changes(fitted_run, tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "_SPARE_ROWS", 2)
    first, second = (Provider.open(fitted_run.cloud, maps=tmp_path) for _ in range(2))
    files = re.findall(rf"{tmp_path}/\S+/(\S+)", Path("/proc/self/maps").read_text())
    assert files.count("vectors.npy") == files.count("index") == 2
    before = second.slates([RecallRequest("nobody")])
    assert before == Provider.open(fitted_run.cloud).slates([RecallRequest("nobody")])

    best, novel = before[0].items[0].item_id, (Filter("category", ("novel",)),)
    for added in (best, "a", "b", "beyond the spare rows"):
        first.catalogue.apply([ItemState(added, {"category": "novel"}, hidden=False)])
    assert set(ids(first, filters=novel)) == {best, "a", "b", "beyond the spare rows"}
    mapped.unmap(tmp_path, second.recaller.version)
    assert second.slates([RecallRequest("nobody")]) == before
    assert [file.name for file in tmp_path.iterdir()] == ["lock"]
