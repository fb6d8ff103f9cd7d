"""What reports and sweeps say and write, from made-up lists: no model is fitted."""

import msgspec
import polars as pl
import pytest

from decocdr_ray import DecocdrError, Settings
from decocdr_ray.api.evaluation import sweep
from decocdr_ray.evaluation import statistics, study
from decocdr_ray.evaluation.baselines.tuning import Baseline
from decocdr_ray.evaluation.method import Alone, Ranking
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.report import _accuracy
from decocdr_ray.evaluation.results import Costs
from decocdr_ray.evaluation.sweeps import Point, SweepResults, best_config, check_replaceable
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location


@pytest.fixture
def table2(bench_of, monkeypatch):
    def ranking(bench, name, family, k):
        head = bench.task.pool.select("item_id").head(k).with_row_index("rank", 1)
        lists = bench.task.users.to_frame().join(head.cast({"rank": pl.Int64}), how="cross")
        details = {"slate_size": k, "reports": 1, "epsilon": 4, "no_rounds_because": None}
        details |= {"unusable": {"news": 1200}, "aligned": {}}
        return Ranking(name, family, lists, Costs("", False, 0, 0), details)

    def product(self, bench, _):
        k = (self.settings or bench.settings).feedback.slate_size
        return [ranking(bench, self.row(stage), "product", k) for stage in self.stages]

    def run(top):
        bench, data = bench_of(top=top)
        return study.run_study(bench, Alone(bench), data, ["table2"], False, silent(""))

    monkeypatch.setattr(Product, "run", product)
    monkeypatch.setattr(Baseline, "run", lambda b, bench, _: [ranking(bench, b.name, b.family, 60)])
    return run


@pytest.mark.parametrize(("top", "sizes"), [(20, [20, 50]), (50, [50]), (55, [])])
def test_shorter_slates_are_compared_only_where_that_is_fair(table2, top, sizes):
    results = table2(top)
    table = _accuracy(results, "all")
    rows = {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}
    short = [f"device, K = {k}" for k in sizes]
    assert [name for name in rows if "K = " in name] == short
    for name, row in rows.items():
        assert [not row["GAUC"], not row["slate's recall"]] == [name in short] * 2
        assert row[f"Recall@{top}"] and row["diversity"]
    points = results.experiments["table2"].points
    assert len(points) == max(len(sizes), 1)
    assert points[-1].startswith(f"K = {max(sizes, default=60)} over the best")


def test_the_opening_says_what_the_baselines_are_beside_the_ratios(table2):
    peers = table2(10).answer[-1]
    assert "local logs but knows items by id alone (" in peers
    assert "is not the worth of local data" in peers


def test_the_notes_name_a_domain_that_devices_cannot_use(table2):
    assert "1,200 events of “news”, whose items have none" in " ".join(table2(10).notes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("best.yaml", b"ranking: {steps: 5}"),
        ("sweep.json", b'{"ranking.steps": [5]}'),
        ("sweep.json", b"\xff["),
    ],
)
def test_a_sweep_keeps_the_users_files(tmp_path, name, content):
    (tmp_path / "trials").mkdir()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DecocdrError, match=f"{name}: exists and is not from a sweep"):
        sweep("nowhere.csv", target="shop", space={"ranking.steps": [5]}, out=tmp_path)
    assert (tmp_path / name).read_bytes() == content


def test_a_sweep_may_replace_its_own_files(tmp_path):
    scores = pl.Series([0.0, 1.0]).to_numpy()
    point = Point(
        {"ranking.steps": 5}, statistics.mean(scores), [], statistics.gain(scores, scores)
    )
    results = SweepResults(stage="raw", pooled=False, protocol="", top=1, users=2, points=[point])
    best, figures = (Location.of(tmp_path / name) for name in ("best.yaml", "sweep.json"))
    best.write_bytes(best_config(Settings(), results).encode())
    figures.write_bytes(msgspec.json.encode(results))
    check_replaceable(best, figures)
    assert Settings.from_file(best.path).ranking.steps == 5
