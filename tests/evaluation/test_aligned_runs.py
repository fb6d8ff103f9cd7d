"""Evaluating and auditing a log without attributes, which only aligned vectors can serve."""

from dataclasses import replace

import polars as pl
import pytest

from decocdr_ray.alignment.planted import planted_logs
from decocdr_ray.api.auditing import audit
from decocdr_ray.evaluation.checking import changed
from decocdr_ray.evaluation.experiments import reconstruction
from decocdr_ray.evaluation.method import Alone
from decocdr_ray.evaluation.report import render_report
from decocdr_ray.evaluation.study import run_study
from decocdr_ray.progress import silent


@pytest.fixture(scope="module")
def planted():
    """One of its two local domains has lost its times."""
    logs = planted_logs(users=900, items=300, pairs=150, seed=1)
    dated = pl.when(pl.col("domain") != "places").then("timestamp")
    return replace(logs, events=logs.events.with_columns(dated))


@pytest.fixture(scope="module")
def settings(tiny_settings):
    budget = {"privacy.window_epsilon": 4, "privacy.lifetime_epsilon": 4}
    return changed(tiny_settings, {"alignment.dims": 16, "alignment.epochs": 5} | budget)


def test_the_report_credits_the_aligned_domain_and_explains_the_other(
    planted, settings, bench_of, monkeypatch
):
    monkeypatch.setattr(reconstruction, "_DEVICES", 2)
    bench, data = bench_of(planted.events, truth=planted.truth)
    bench, names = replace(bench, settings=settings), ["domains", "table1", "fig4", "fig6", "fig8"]
    results = run_study(bench, Alone(bench), data, names, False, silent(""))
    assert results.answer[0].startswith("Local data pays"), results.answer
    assert results.experiments["domains"].points[0] == "A gain by themselves: “news”."
    assert results.experiments["table1"].charts[0].series["KNN"][-1].low > 0.5
    assert results.experiments["fig4"].charts
    page = render_report(results)
    assert "pairs with the target" in page
    assert "“places”: no vectors (has no timestamps" in page


def test_the_audit_sees_what_reports_about_aligned_vectors_leak(planted, settings, tmp_path):
    events = planted.events.drop_nulls()
    found = audit(events, target=planted.target, out=tmp_path, settings=settings, epsilons=())
    leaks = {each.name: each.leaks["topic"] for each in found.scenarios}
    assert leaks["1 report at ε = 4"].gain.low > 0
    assert leaks["no report; 5 clicks on a re-ranked list"].cold_gain.low > 0
