from dataclasses import replace

import polars as pl
import pytest

from decocdr_ray import Run
from decocdr_ray.backend import InProcess
from decocdr_ray.data.logs import Logs
from decocdr_ray.evaluation.checking import changed
from decocdr_ray.evaluation.experiments.names import EXPERIMENTS
from decocdr_ray.evaluation.method import Alone
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.report import render_report
from decocdr_ray.evaluation.study import run_study
from decocdr_ray.layout import RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location


def values(chart, series):
    return [each.value for each in chart.series[series]]


def test_the_answer_gives_the_gain_for_whom_and_its_price(study):
    _, results = study
    gain, slices, price, peers = results.answer
    assert gain.startswith("Local data pays")
    assert f"{results.methods['device'].slices['all'].ndcg.value:.4f}" in gain
    assert all(f"{name} users" in slices for name in ("Cold", "Sparse", "Warm"))
    assert "ε = 4 in all, for 1 randomized report" in price
    assert "pooled ALS" in peers
    assert list(results.experiments) == list(EXPERIMENTS)


@pytest.mark.parametrize(
    ("changes", "stage", "follows"),
    [
        ({"feedback.slate_size": 20, "feedback.rounds": 2}, "device", True),
        ({"feedback.rounds": 3}, "cloud", False),  # the budget allows no third report
    ],
)
def test_a_variant_lists_what_a_whole_fit_with_its_settings_does(
    study, small, tmp_path, changes, stage, follows
):
    bench, settings = study[0], changed(study[0].settings, changes)
    variant = Product("variant", settings, follows=follows, stages=(stage,))
    (ranking,) = variant.run(bench, Alone(bench))
    logs = Logs([str(small.events)], [str(small.items)], [], small.target)
    run_loop(InProcess(), logs, RunFolder(Location.of(tmp_path)), settings, 0, silent)
    whole = Run(tmp_path).recommend(bench.task.users, stage=stage, top=20)
    assert ranking.details["reports"] == 2
    assert ranking.lists.filter(pl.col("rank") <= 20).equals(whole.drop("score"))


def test_the_experiments_vary_what_they_name(study):
    methods, found = study[1].methods, study[1].experiments
    recalls = [methods[f"device, K = {k}"].slices["all"].slate_recall.value for k in (10, 20, 50)]
    assert recalls[0] < recalls[1] < recalls[2]
    assert methods["cloud, no report"].slices["all"].over_raw.difference.value == 0
    assert methods["device, ε = 1"].details["epsilon"] == 1
    assert methods["device, exact"].details["epsilon"] is None
    assert methods["device, paper's recipe"].costs.cloud_sees.endswith("exact")
    naive = values(found["fig5"].charts[0], "NaiveRank")
    assert naive[0] < naive[-1]
    for name in ("MRM", "KNN"):
        accuracies = values(found["table1"].charts[0], name)
        assert 0.55 < accuracies[0] < accuracies[-1]
    for name in ("GFE", "VAE"):
        losses = values(found["fig4"].charts[0], name)
        assert losses[-1] < losses[0] / 2
    assert any("✔" in entry for entry in found["fig6"].lists["device"])
    assert sum(values(found["fig8"].charts[0], "device")) == pytest.approx(1)


def test_a_domain_of_strangers_events_brings_no_gain(study, bench_of, small):
    bench, (_, data) = study[0], bench_of()
    useful, useless = (bench.task.events.filter(domain=name) for name in small.local)
    shuffled = useless.with_columns(pl.col("user_id").shuffle(0))
    events = pl.concat([bench.task.events.filter(domain=small.target), useful, shuffled])
    (bench.folder / "other").filesystem.create_dir((bench.folder / "other").path)
    bench = replace(bench, task=replace(bench.task, events=events), folder=bench.folder / "other")
    finding = run_study(bench, Alone(bench), data, ["domains"], False, silent("")).experiments[
        "domains"
    ]
    assert f"by themselves: “{small.local[0]}”." in finding.points[0]

    without = replace(bench, task=bench.task.with_domains([small.local[1]]))
    assert (
        run_study(without, Alone(without), data, [], False, silent(""))
        .answer[0]
        .startswith("There is no gain")
    )


@pytest.mark.parametrize(
    ("domains", "reason"),
    [(["shop"], "the logs have no local domain"), (["shop", "news"], "no user has two target")],
)
def test_a_bare_little_log_gets_a_report_that_says_why_there_is_no_gain(bench_of, domains, reason):
    rows = [(f"u{u}", f"i{(u + n) % 9}", d, n) for u in range(6) for n in range(5) for d in domains]
    bench, data = bench_of(
        pl.DataFrame(rows, ["user_id", "item_id", "domain", "position"], orient="row")
    )
    names = [name for name in EXPERIMENTS if name not in ("table2", "fig5", "recipe")]
    results = run_study(bench, Alone(bench), data, names, False, silent(""))
    assert results.answer[0].startswith(f"There is no gain, because {reason}")
    assert "each user's order" in results.protocol
    assert ("Not run, for lack of a local domain" in render_report(results)) == (len(domains) == 1)


def test_domain_names_are_no_paths(study):
    folder = study[0].folder
    assert not (folder.parent / "x").exists() and not (folder / "x").exists()
    assert "device, only ../x" in study[1].methods
