import numpy as np
import pytest

from decocdr_ray.alignment.mining import PAIRS, mine_pairs
from decocdr_ray.alignment.planted import planted_logs
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import DAY, export_timeline

TEST, PAPER = AlignSettings(), AlignSettings(rule="paper")
KEYS = ["anchor_item_id", "follower_item_id"]
WEEKS = 20


def safe_timelines(logs):
    return [export_timeline(logs.domain(name), 5, name) for name in ("shop", "news")]


def test_the_papers_thresholds_are_strict(timeline):
    twelve, ten = np.arange(12) * 10_000, np.arange(10) * 10_000
    anchor = timeline(x=twelve, unsupported=ten)
    follower = timeline(
        seven=twelve[:7] + 600,
        half=np.repeat(twelve[:6], 3),
        late=twelve + 601,
        always=np.arange(-600, 110_601, 300),
    )
    (pair,) = mine_pairs(anchor, follower, PAPER).rows(named=True)
    assert [pair[name] for name in (*KEYS, "support", "together")] == ["x", "seven", 12, 7]
    assert pair["confidence"] == 7 / 12


def test_the_papers_lift_compares_with_windows_without_the_anchor(timeline):
    slots = np.arange(1000) * 1201
    anchor = timeline(x=slots[::10], ends=slots[[0, -1]])
    follower = timeline(y=np.concatenate([slots[::10], slots[5::10]]), ends=slots[[0, -1]])
    (lift,) = mine_pairs(anchor, follower, PAPER)["lift"]
    assert lift == pytest.approx(1 / (100 / 900))


def test_the_test_finds_twice_the_planted_pairs_of_the_papers_rule(planted):
    timelines = safe_timelines(planted)
    tested, papers = (mine_pairs(*timelines, each) for each in (TEST, PAPER))
    true, papers_true = (pairs.join(planted.pairs, on=KEYS).height for pairs in (tested, papers))
    assert true >= 2 * papers_true > 0
    assert true >= 0.9 * tested.height
    assert tested["when"].mode().item() == "after"


def test_daily_rhythms_fool_the_papers_rule_only():
    timelines = safe_timelines(planted_logs(users=3000, items=300, pairs=0))
    assert mine_pairs(*timelines, PAPER).height > 100
    assert mine_pairs(*timelines, TEST).is_empty()


def lunch(rng, count):
    return rng.integers(7 * WEEKS, size=count) * DAY + 12 * 3600 + rng.integers(3600, size=count)


def sundays(rng, count):
    return rng.integers(WEEKS, size=count) * 7 * DAY + rng.integers(DAY, size=count)


def one_week_on_offer(rng, count):
    return 70 * DAY + rng.integers(7 * DAY, size=count)


def any_time(rng, count):
    return rng.integers(WEEKS * 7 * DAY, size=count)


def whole_hours(rng, count):
    return any_time(rng, 3 * count) // 3600 * 3600


def bursts(rng, count):
    return np.concatenate([any_time(rng, count), np.full(40, 5 * DAY)])


@pytest.mark.parametrize("times", [lunch, sundays, one_week_on_offer, whole_hours, bursts])
def test_unrelated_items_that_are_busy_at_the_same_times_are_no_pair(timeline, times):
    rng = np.random.default_rng(0)
    anchor, follower = (
        timeline(other=any_time(rng, 3000), **{f"i{n}": times(rng, 150) for n in range(10)})
        for _ in range(2)
    )
    assert mine_pairs(anchor, follower, TEST).is_empty()


def test_an_item_that_comes_up_when_all_others_do_is_no_pair(timeline):
    rng = np.random.default_rng(0)
    rushes = any_time(rng, 40)
    anchor = timeline(alert=rushes, other=any_time(rng, 500))
    follower = timeline(
        **{f"i{n}": [*any_time(rng, 50), *rng.choice(rushes, 10) + 60] for n in range(100)}
    )
    assert mine_pairs(anchor, follower, TEST).is_empty()


@pytest.mark.parametrize(
    ("lags", "when"), [([400], "after"), ([-400], "before"), ([-9, 9], "close")]
)
def test_a_lone_pair_is_found_with_its_order(timeline, lags, when):
    times = np.arange(30) * 40_007
    pairs = mine_pairs(timeline(x=times), timeline(y=times + np.resize(lags, 30)), TEST)
    assert pairs.select(*KEYS, "when", "together").rows() == [("x", "y", when, 30)]


@pytest.mark.parametrize("settings", [TEST, PAPER])
@pytest.mark.parametrize("others", [{}, {"y": [10**7]}, {"y": [5000]}, {"y": [-9999, 99_999]}])
def test_timelines_that_never_meet_give_an_empty_table(timeline, settings, others):
    pairs = mine_pairs(timeline(x=[0, 10_000]), timeline(**others), settings)
    assert pairs.is_empty()
    assert pairs.schema == PAIRS
