import polars as pl
import pytest

from decocdr_ray.backend import InProcess
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.sources import Source
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.baselines.choice import quick_baselines, slow_baselines
from decocdr_ray.evaluation.method import Alone
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.protocol import Protocol
from decocdr_ray.evaluation.reading import read_task
from decocdr_ray.evaluation.splits import PAIR
from decocdr_ray.evaluation.sweeps import Sweep
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

COLUMNS = ["user_id", "item_id", "domain", "timestamp", "label"]


def log(*rows):
    return pl.DataFrame(rows, COLUMNS, orient="row")


def browsing(users=30):
    """Each user takes ten items in a row, and passes over another one each time."""
    return [
        (f"u{u}", str((u + step + 15 * (1 - label)) % 30), "shop", step, label)
        for u in range(users)
        for step in range(10)
        for label in (0, 1)
    ]


def test_odd_ids_a_lone_event_and_a_new_user_pass_through_every_method(bench_of):
    past = [("007", "7"), ("7", "007"), ("7", "NA"), ("NA", "1e5"), ("NA", "7.0")]
    later = [("007", "007"), ("new", "7"), ("new", "never seen")]
    events = log(
        *((user, item, "shop", n, 1) for n, (user, item) in enumerate(past)),
        *((user, item, "shop", 9, 1) for user, item in later),
        ("007", "007", "news", 0, 1),  # another item than the shop's 007
        ("007", "x", "news", 9, 1),
    )
    bench, _ = bench_of(events, {"float_ids": False}, held_out=0.4, trials=2)
    task = bench.task
    assert task.truth.rows() == [("007", "007", "sparse"), ("new", "7", "cold")]
    assert task.left_out == {"held-out pairs whose item is not in the pool": 1}
    assert task.events.filter(domain="news")["item_id"].to_list() == ["007"]
    pool = {item for _, item in past}
    expected = {("007", item) for item in pool - {"7"}} | {("new", item) for item in pool}
    for method in (Product(), *quick_baselines(task), *slow_baselines(task)):
        for ranking in method.run(bench, Alone(bench)):
            assert sorted(ranking.lists.select(PAIR).rows()) == sorted(expected), ranking.name


def test_row_order_is_never_compared_across_files(tmp_path):
    rows = pl.DataFrame({"user_id": "u", "item_id": list("abcde")})
    rows.write_csv(tmp_path / "shop.csv")
    rows.write_csv(tmp_path / "news.csv")
    files = [Source(str(tmp_path / f"{name}.csv"), name) for name in ("shop", "news")]
    logs = Logs(files, [], [], "shop", DataSettings(row_order=True))
    truth = pl.DataFrame({"user_id": "new", "item_id": "a"})
    task, _ = read_task(
        InProcess(), logs, RunFolder(Location.of(tmp_path / "in")), Protocol(), truth
    )
    assert task.validation.events.filter(domain="news")["item_id"].to_list() == list("abcd")


def test_a_later_repeat_does_not_erase_an_earlier_event(bench_of):
    events = log(*browsing(), ("u0", "0", "shop", 9, 1))
    task = bench_of(events, {"repeats": "last"})[0].task
    assert ("u0", "0") in task.seen.rows()
    assert ("u0", "0") not in task.truth.select(PAIR).rows()
    assert task.left_out == {"held-out pairs of items that the user had already taken": 1}


def test_impressions_are_what_was_shown_after_the_cut(bench_of):
    events = log(*browsing(), ("unshown", "1", "shop", 9, 1))
    task = bench_of(events, candidates="impressions", held_out=0.25)[0].task
    assert task.candidates.filter(user_id="u0")["item_id"].to_list() == ["23", "24", "8", "9"]
    assert task.left_out == {"users who passed over nothing after the cut": 1}
    assert "impressions" in task.description


def test_sampled_candidates_are_the_truth_and_unseen_others(bench_of):
    task = bench_of(log(*browsing()), candidates="sampled", negatives=5, users=12)[0].task
    assert task.candidates.group_by("user_id").len()["len"].to_list() == [2 + 5] * 12
    assert task.truth.join(task.candidates, on=PAIR, how="anti").is_empty()
    assert task.candidates.join(task.seen, on=PAIR).is_empty()
    assert task.left_out == {"users beyond the most to score": 18}


def test_thinning_makes_cold_and_sparse_users(bench_of):
    task = bench_of(log(*browsing(300)), thin=True)[0].task
    known = task.truth.join(task.seen.group_by("user_id").len(), on="user_id", how="left")
    assert set(known.select("slice", "len").rows()) == {("cold", None), ("sparse", 2), ("warm", 8)}
    assert all(80 < count < 120 for count in task.truth["slice"].value_counts()["count"] / 2)
    assert task.events.join(known.filter(slice="sparse"), on="user_id")["time"].min() == 6


@pytest.mark.parametrize("timed", [True, False])
def test_validation_is_cut_from_the_visible_events(bench_of, timed):
    task = bench_of(log(*browsing()).drop(["timestamp"] * (not timed)))[0].task
    assert task.validation.truth.height > 20
    assert task.validation.truth.join(task.seen, on=PAIR, how="anti").is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cut": "order"}, "leaves nobody to score.*600 events that have no place"),
        ({"category": "genre"}, "target items have no 'genre'"),
        ({"truth": pl.DataFrame({"user_id": ["u"]})}, "missing column item_id"),
    ],
)
def test_a_protocol_that_the_log_cannot_serve_says_why(bench_of, options, message):
    with pytest.raises(DecocdrError, match=message):
        bench_of(log(*browsing()), **options)


@pytest.mark.parametrize(
    ("others", "time", "reason"),
    [([], None, "have no time"), (["maps"], None, "have no time"), ([], 9, "lie after it")],
)
def test_a_cut_that_hides_a_local_domain_is_refused(bench_of, others, time, reason):
    local = [("u0", "n", "news", time, 1), *(("u0", "n", name, 0, 1) for name in others)]
    events = pl.DataFrame([*browsing(), *local], COLUMNS, orient="row", infer_schema_length=None)
    with pytest.raises(DecocdrError, match=f"'news', because they {reason}.*--cut random"):
        bench_of(events)
    assert "news" in bench_of(events, cut="random")[0].task.local_domains


def test_with_a_given_truth_baselines_are_tuned_with_undated_local_events_too(bench_of):
    rows = [*browsing(), *((f"u{u}", "n", "news", None, 1) for u in range(30))]
    events = pl.DataFrame(rows, COLUMNS, orient="row", infer_schema_length=None)
    task = bench_of(events, truth=pl.DataFrame({"user_id": "new", "item_id": "1"}))[0].task
    assert "one cut in time" in task.validation.description
    assert task.validation.events.filter(domain="news").height == 30


def test_one_late_domain_among_others_is_only_counted(bench_of):
    task = bench_of(log(*browsing(), ("u0", "n", "news", 9, 1), ("u0", "n", "maps", 0, 1)))[0].task
    assert task.left_out == {"events of “news”, a local domain that begins after the cut": 1}


@pytest.mark.parametrize(
    ("files", "cut"),
    [
        (["sssss", "nnnnn"], "domain-order"),
        (["nnnnn", "sssss"], "domain-order"),
        (["sssssnnnnn"], "domain-order"),
        (["nsnsn", "snsns"], "order"),
    ],
)
def test_row_order_is_not_compared_across_blocks_of_a_domain_column(tmp_path, files, cut):
    paths = [str(tmp_path / f"{number}.csv") for number in range(len(files))]
    for number, domains in enumerate(files):
        rows = [
            (f"u{u}", f"i{(u + 5 * number + n) % 10}", domain)
            for n, domain in enumerate(domains)
            for u in range(10)
        ]
        pl.DataFrame(rows, COLUMNS[:3], orient="row").write_csv(paths[number])
    logs = Logs(paths, [], [], "s", DataSettings(row_order=True))
    task, _ = read_task(InProcess(), logs, RunFolder(Location.of(tmp_path / "in")), Protocol())
    assert task.protocol.cut == cut
    assert task.events.filter(domain="n").height >= 40


def test_a_thinned_task_is_the_same_each_time_so_a_sweep_resumes(bench_of):
    one, other = (bench_of(log(*browsing(300)), thin=True)[0] for _ in range(2))
    assert one.task.events.equals(other.task.events)
    assert len({Sweep.of(each, "device", each.folder).fingerprint for each in (one, other)}) == 1


def test_validation_by_order_is_thinned_like_the_task(bench_of):
    task = bench_of(log(*browsing(300)).rename({"timestamp": "position"}), thin=True)[0].task
    own, earlier = (set(t.truth.select("user_id", "slice").rows()) for t in (task, task.validation))
    assert own == earlier
    assert sum(name == "cold" for _, name in earlier) > 80
    assert task.validation.truth.join(task.truth, on=PAIR).is_empty()


def test_a_later_repeat_does_not_erase_an_event_before_the_validation_cut(bench_of):
    events = log(*browsing(), ("u0", "0", "shop", 7, 1), ("u0", "0", "shop", 1, 1))
    validation = bench_of(events, {"repeats": "last"})[0].task.validation
    assert ("u0", "0") not in validation.truth.select(PAIR).rows()
    assert validation.events.filter(user_id="u0", item_id="0")["time"].to_list() == [1]
