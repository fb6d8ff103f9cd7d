import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from decocdr_ray.bundle import Bundle
from decocdr_ray.device import memory, outbox, reranking
from decocdr_ray.device.client import Event, PrivacySettings
from decocdr_ray.device.cohort import DeviceLogs
from decocdr_ray.device.endpoint import Refused, Unreachable
from decocdr_ray.device.store import Store
from decocdr_ray.errors import DecocdrError
from decocdr_ray.models import graphs

DAY = 86_400
HANG_UP = (0, {}, b"")
TRUTHFUL = PrivacySettings(report_epsilon=20, window_epsilon=40, lifetime_epsilon=40)


def simulated(world, user, events, k=100):
    """The scores by item and the true answers of a simulated device, in torch."""
    logs = DeviceLogs(pl.Series([user]), events, world.items, world.target, world.shared.space)
    cohort, slates = logs.cohort(np.array([0])), world.recall(user, k)
    states = reranking.adapt(world.shared, cohort, slates)
    scores = reranking.score(world.shared, states, cohort, slates).scores[0]
    answers = graphs.answer(world.shared.regions, graphs.tensors(cohort.seen))[0].tolist()
    return dict(zip(slates.item_ids[0], scores.tolist(), strict=True)), answers


def scores(ranked):
    return {item.item_id: item.score for item in ranked}


@pytest.mark.parametrize(("number", "k"), [(0, 100), (1, 7), (2, 500), (3, 1)])
def test_a_real_device_scores_and_answers_as_a_simulated_one(
    world, open_device, provider, number, k
):
    user = world.events["user_id"].unique().sort()[number]
    device = open_device(user=user, privacy=TRUTHFUL)
    device.record_all(world.events_of(user))
    expected, answers = simulated(world, user, world.events, k)
    for _ in answers:
        ranked = device.recommend(k)
        assert device.report()
    assert scores(ranked) == pytest.approx(expected, abs=1e-4)
    assert [item.score for item in ranked] == sorted(scores(ranked).values(), reverse=True)
    assert [report.answer for report in provider.reports] == answers


def test_a_long_log_with_clicks_and_skips_also_matches(world, open_device):
    local = world.items.filter(pl.col("domain") != world.target).sample(900, seed=0)
    rows = [(d, i, float(t), True) for t, (d, i) in enumerate(local["domain", "item_id"].rows())]
    device = open_device(clock=lambda: 1000.0)
    device.record_all(Event(d, i, world.attributes[d, i], t) for d, i, t, _ in rows)
    before = device.recommend()
    for place, item in enumerate(before[:6]):
        (device.click if place < 2 else device.skip)(item.item_id)
        rows.append((world.target, item.item_id, 1000.0, place < 2))
    device.adapt()
    events = pl.DataFrame(rows, ["domain", "item_id", "time", "positive"], orient="row")
    events = events.with_columns(user_id=pl.lit(world.user), position=pl.lit(None, pl.Int32))
    expected, _ = simulated(world, world.user, events)
    assert scores(device.rerank()) == pytest.approx(expected, abs=1e-4)
    assert scores(before) != pytest.approx(expected, abs=1e-3)


def test_the_reason_for_an_item_is_the_new_local_event_that_resembles_it(world, open_device):
    device = open_device()
    cloud_order = device.recommend()
    assert device.explain(cloud_order[0].item_id) == []
    item = cloud_order[60].item_id
    device.record_all(world.events_of(world.user)[:8])
    newest = max(event.time for event in world.events_of(world.user)[:8])
    device.record("library", "look-alike", world.attributes[world.target, item], newest + 1)
    assert [ranked.item_id for ranked in device.rerank()].index(item) < 60
    reasons = device.explain(item)
    assert (reasons[0].domain, reasons[0].item_id) == ("library", "look-alike")
    assert reasons[0].attributes == world.attributes[world.target, item]


def test_without_a_network_it_reranks_and_queues_and_later_sends(device, open_device, provider):
    online = device.recommend()
    provider.interfere = lambda _: HANG_UP
    device = open_device()
    assert (device.recommend(), device.offline) == (online, True)
    for item in online[:3]:
        device.click(item.item_id)
    assert device.report()
    assert device.queued == 4

    provider.interfere, provider.requests = lambda _: None, []
    device = open_device()
    device.recommend()
    clicks, report = provider.feedback
    assert [click.item_id for click in clicks.interactions] == [i.item_id for i in online[:3]]
    assert report.report and clicks.slate_id == report.slate_id == "slate-0"
    assert (device.queued, device.offline) == (0, False)


def test_with_no_network_and_no_slate_it_says_so(device, provider):
    provider.interfere = lambda _: HANG_UP
    with pytest.raises(Unreachable, match="can't be reached"):
        device.recommend()
    for call in (device.rerank, device.adapt, device.report):
        with pytest.raises(DecocdrError, match="no slate yet"):
            call()


def test_the_budget_is_on_disk_before_a_report_leaves_and_a_retry_repeats_it(
    device, open_device, provider
):
    device.recommend()
    observer, budgets = open_device(), []
    provider.interfere = lambda _: budgets.append(observer.budget) or HANG_UP
    assert device.report()
    for _ in range(12):  # fresh noise would repeat itself so often about 1 time in 100
        assert not open_device().report()
    assert budgets == [4] * 13
    assert len({body for path, body, _ in provider.requests if "feedback" in path}) == 1


def test_it_waits_as_told_and_retries(open_device, provider):
    replies = [(503, {"Retry-After": "1"}, b""), HANG_UP]
    provider.interfere = lambda _: replies.pop(0) if replies else None
    started = time.monotonic()
    assert len(open_device(retries=2).recommend(5)) == 5
    assert time.monotonic() - started >= 1


def test_a_silent_endpoint_times_out(device, open_device, provider):
    device.recommend()
    released = threading.Event()
    provider.interfere = lambda _: released.wait(60) and HANG_UP
    impatient = open_device(timeout=0.1)
    assert impatient.recommend() and impatient.offline
    released.set()


@pytest.mark.parametrize(("status", "kept"), [(401, 1), (404, 1), (410, 0), (422, 0)])
def test_refused_feedback_is_kept_unless_it_can_never_pass(device, provider, status, kept):
    device.click(device.recommend()[0].item_id)
    provider.interfere = lambda _: (status, {}, b'{"error": "no"}')
    with pytest.raises(Refused, match=str(status)):
        device.recommend()
    assert device.queued == kept


@pytest.mark.parametrize(
    "reply",
    [
        (200, {"Content-Type": "text/html"}, b"<p>Log in"),
        (302, {"Location": "/in"}, b""),
        (511, {}, b"Log in"),
        (522, {}, b"The origin timed out"),
    ],
)
def test_a_network_s_login_page_counts_as_no_network(device, provider, reply):
    device.click(device.recommend()[0].item_id)
    provider.interfere = lambda _: reply
    assert device.recommend() and device.offline and device.queued == 1


def test_the_budget_outlasts_restarts_new_models_and_erasure(world, open_device, provider):
    bundle, sent = Bundle.from_bytes(world.bundle), []
    for day in range(0, 200, 10):
        provider.live = f"v{day + 2}"
        graphs = bundle.graphs | {f"padding-{day}": b""}
        provider.bundles[provider.live] = Bundle(bundle.manifest, graphs).to_bytes()
        device = open_device(clock=lambda day=day: day * DAY)
        device.erase()
        device.recommend(3)
        sent += [day] * device.report()
    assert sent == [0, 10, 30, 40, 60, 70, 90, 100]
    assert len(provider.reports) == 8


def test_clients_that_share_a_file_share_its_budget(device, open_device, provider):
    def play(device):
        device.recommend(3)
        return device.report()

    with ThreadPoolExecutor(6) as threads:
        made = sum(threads.map(play, [open_device() for _ in range(6)] * 3))
    assert made == 2
    assert len({(f.slate_id, f.report) for f in provider.feedback}) == 2


def test_an_update_is_downloaded_once_and_only_if_it_differs(world, device, provider):
    first = device.recommend()
    bundle = Bundle.from_bytes(world.bundle)
    changed = Bundle(bundle.manifest, bundle.graphs | {"more": b""}).to_bytes()
    for version, content in (("v2", world.bundle), ("v3", changed), ("v4", b"damaged")):
        provider.live, provider.bundles[version] = version, content
        assert [device.recommend() for _ in range(3)] == [first] * 3
    downloads = [(path[-2:], status) for path, _, status in provider.requests if "model" in path]
    assert downloads == [("v1", 200), ("v2", 304), ("v3", 200), ("v4", 200), ("v4", 200)]
    device.report()
    assert provider.feedback[0].model_version == "v3"


def test_clicks_and_skips_outlast_a_new_feature_space(world, device, provider):
    ranked = device.recommend()
    device.click(ranked[0].item_id)
    device.skip(ranked[1].item_id)
    device.adapt()
    before, bundle = scores(device.rerank()), Bundle.from_bytes(world.bundle)
    space = bundle.manifest.space
    space = replace(space, word_weights=b"\x07" + space.word_weights[1:])
    provider.live = "v2"
    provider.bundles["v2"] = Bundle(replace(bundle.manifest, space=space), bundle.graphs).to_bytes()
    device.recommend()
    assert scores(device.recommend()) == before != scores(ranked)
    assert provider.requests[-2][::2] == ("/v1/device-model/v2", 200)


@pytest.mark.parametrize("views", [{}, {"text": 0}, {"place": 0, "aligned": 8}])
def test_a_kept_item_is_packed_as_the_new_space_would(world, views):
    old, items = world.shared.space, world.items.filter(domain=world.target)[:5]
    new = replace(old, views=replace(old.views, **views), centre=[x + 9 for x in old.centre])
    entries = [memory.entry_of(Event("t", "i"), 0, row.tobytes()) for row in old.encode(items)]
    carried = [np.frombuffer(e.packed, np.uint8) for e in memory.carried_over(entries, old, new)]
    plain = replace(new, views=new.views.plain).encode(items)
    expected = np.pad(plain, [(0, 0), (0, new.views.aligned)])
    assert new.views.dense(np.stack(carried)) == pytest.approx(new.views.dense(expected), abs=1e-3)


def test_after_opting_out_it_reranks_and_sends_no_feedback(device, open_device, provider):
    ranked = device.recommend()
    device.click(ranked[0].item_id)
    device.opt_out()
    device = open_device()
    ranked = device.recommend()
    device.click(ranked[1].item_id)
    assert not device.report()
    assert [item.cloud_rank for item in ranked] != list(range(1, 101))
    device.erase()
    device.recommend()
    assert not device.report() and provider.feedback == []
    device.opt_out(False)
    assert device.report()


def test_erasing_leaves_no_trace_in_the_only_file(device, tmp_path):
    for number in range(30):
        device.record("diary", f"secret-{number}", {"title": "secret words " * 200})
    device.click(device.recommend()[0].item_id)
    file = tmp_path / "state.db"
    assert b"secret" in file.read_bytes() and file.stat().st_mode & 0o077 == 0
    device.erase()
    assert list(tmp_path.iterdir()) == [file]
    assert not any(word in file.read_bytes() for word in (b"secret", b"diary", b"slate-0"))
    assert device.queued == 0


def test_the_file_stops_growing(device, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "CLICKS", 20)
    ranked, sizes = device.recommend(), []
    device.record("rare", "only", {"title": "x"}, time=0)
    for batch in range(5):
        long = {"title": "word " * 3000, "lat": 48.0}
        device.record_all(Event(f"app-{n % 3}", f"{batch}-{n}", long) for n in range(600))
        for item in ranked[:25]:
            device.click(item.item_id)
        sizes.append((tmp_path / "state.db").stat().st_size)
    assert sizes[-1] <= 1.02 * sizes[1] < 4_000_000
    with closing(Store(tmp_path / "state.db")) as store:
        entries = {entry.item_id: entry for entry in store.read().entries}
    assert device.queued == 20
    assert "only" in entries and entries["4-599"].attributes["lat"] == "48.0"
    assert len(entries) <= memory.LOCAL_ITEMS + 2 * memory.TARGET_ITEMS


def test_a_kill_in_the_middle_of_writing_loses_nothing(tmp_path):
    script = """
import os, signal, sys
from decocdr_ray.device.store import Store
store = Store(sys.argv[1])
with store.edit() as state:
    state.weights, state.reported = b"old", "old"
store._db.execute("PRAGMA cache_size = 1")  # so that the half-made change reaches the file
write = store._write
store._write = lambda *states: (write(*states), os.kill(os.getpid(), signal.SIGKILL))
with store.edit() as state:
    state.weights, state.reported = b"new" * 500_000, "new"
"""
    file = tmp_path / "state.db"
    assert subprocess.run([sys.executable, "-c", script, file]).returncode == -signal.SIGKILL
    assert b"newnew" in file.read_bytes()
    with closing(Store(file)) as store:
        assert (store.read().weights, store.read().reported) == (b"old", "old")


@pytest.mark.parametrize("fault", ["cut", "foreign", "newer", "text"])
def test_a_file_that_it_cannot_read_is_refused_and_left_alone(device, open_device, tmp_path, fault):
    device.recommend()
    device.close()
    file = tmp_path / "state.db"
    if fault == "cut":
        os.truncate(file, file.stat().st_size // 2)
    elif fault == "text":
        file.write_text("some notes " * 100)
    else:
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA user_version = 2" if fault == "newer" else "PRAGMA application_id=0")
    content = file.read_bytes()
    with pytest.raises(DecocdrError, match=r"state\.db"):
        open_device()
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    "misuse",
    [
        lambda device: device.record("books", 7, {}),
        lambda device: device.record("", "b", {}),
        lambda device: device.record("books", "b", {}, time=float("nan")),
        lambda device: device.record("books", "b", {f"a{n}": 1 for n in range(99)}),
        lambda device: device.recommend(501),
        lambda device: device.recommend(colour="red"),
        lambda device: device.click("not on the slate"),
        lambda device: device.explain("not on the slate"),
    ],
)
def test_bad_arguments_get_a_clear_error_and_change_nothing(device, misuse):
    ranked = device.recommend(5)
    with pytest.raises(DecocdrError):
        misuse(device)
    assert device.rerank() == ranked


def test_a_real_device_takes_no_exact_feedback(open_device):
    with pytest.raises(DecocdrError, match="always randomizes"):
        open_device(privacy=PrivacySettings(exact=True))
