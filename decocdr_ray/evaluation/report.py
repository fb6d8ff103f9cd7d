"""report.html: the answer, then plots, then tables."""

import numpy as np

from decocdr_ray.evaluation.pages import label, plot, render_page
from decocdr_ray.evaluation.results import Chart, Results, Table
from decocdr_ray.evaluation.statistics import in_words, with_interval

_MARKERS = "osD^"


def render_report(results: Results) -> str:
    return render_page(
        "report.html",
        results=results,
        overview=_overview(results),
        accuracy={among: _accuracy(results, among) for among in results.users},
        costs=_costs(results),
        draw=_draw,
        details=[
            table
            for finding in results.experiments.values()
            for table in finding.tables or map(_as_table, finding.charts)
        ],
    )


def _overview(results: Results) -> list[Chart]:
    ndcg, methods = f"NDCG@{results.top}", results.methods
    gains = {
        stage: [each.over_raw.difference for each in methods[stage].slices.values()]
        for stage in ("device", "cloud")
    }
    slices = [f"{name} ({count:,})" for name, count in results.users.items()]
    names = sorted(results.compared, key=lambda name: -methods[name].slices["all"].ndcg.value)
    scores = {ndcg: [methods[name].slices["all"].ndcg for name in names]}
    return [
        Chart("dots", "Gain over raw, by users", f"change in {ndcg}", "users", slices, gains, True),
        Chart("dots", "All methods", ndcg, "method", names, scores),
    ]


def _accuracy(results: Results, among: str) -> Table:
    top, whole = results.top, among == "all"
    header = ["method", f"NDCG@{top}", "over raw", f"Recall@{top}", "slate's recall", "GAUC"]
    header += ["diversity", *["coverage", "used items"] * whole]
    rows = []
    for name in results.compared:
        row = results.methods[name]
        own = row.slices[among]
        cells = [own.recall.value, own.slate_recall.value, own.gauc.value, own.diversity]
        cells += [row.coverage, row.ndcg_on_used_items] * whole
        gain = "" if name == "raw" else in_words(own.over_raw)
        numbers = ["none" if cell is None else f"{cell:.4f}" for cell in cells]
        if not results.lists_whole_slates(name):
            numbers[1:3] = "", ""
        rows.append([name, with_interval(own.ndcg), gain, *numbers])
    return Table(f"Accuracy for {among} users ({results.users[among]:,})", header, rows)


def _costs(results: Results) -> Table:
    header = ["method", "the cloud sees", "pool on device", "bytes down", "bytes up", "tuned to"]
    rows = []
    for name in results.compared:
        costs, options = results.methods[name].costs, results.methods[name].details.get("options")
        tuned = ", ".join(f"{key} {value}" for key, value in (options or {}).items())
        pool = "yes" if costs.pool_on_device else "no"
        sizes = f"{costs.bytes_down:,}", f"{costs.bytes_up:,}"
        rows.append([name, costs.cloud_sees, pool, *sizes, tuned or "not tuned"])
    return Table("What each method gives up", header, rows)


def _as_table(chart: Chart) -> Table:
    cells = zip(chart.labels, *chart.series.values(), strict=True)
    rows = [[name, *map(with_interval, found)] for name, *found in cells]
    return Table(f"{chart.title}: {chart.measure}", [chart.over, *chart.series], rows)


def _draw(chart: Chart) -> str:
    places, count, dots = np.arange(len(chart.labels)), len(chart.series), chart.kind == "dots"
    with plot(1.1 + len(places) * (0.14 + 0.12 * count) if dots else 3) as drawn:
        axes, labels = drawn.axes, list(map(label, chart.labels))
        for number, (name, found) in enumerate(chart.series.items()):
            values = np.array([each.value for each in found])
            ends = np.array([[each.low for each in found], [each.high for each in found]], float)
            errors = np.nan_to_num(np.abs(ends - values))
            shifted = places + (number - (count - 1) / 2) * (0.25 if dots else 0.06)
            marker = _MARKERS[number]
            if dots:
                axes.errorbar(values, shifted, xerr=errors, fmt=marker, ms=5, label=name)
            else:
                axes.errorbar(shifted, values, yerr=errors, fmt=f"{marker}-", ms=5, label=name)
        if dots:
            axes.set(yticks=places, yticklabels=labels, ylim=(len(places) - 0.5, -0.5))
            axes.set_xlabel(chart.measure)
            axes.locator_params("x", nbins=4)
        else:
            axes.set(xticks=places, xticklabels=labels, xlabel=chart.over, ylabel=chart.measure)
        if chart.zero_line:
            (axes.axvline if dots else axes.axhline)(0, color="black", linewidth=0.8)
        if count > 1:
            axes.figure.legend(loc="outside upper right", ncols=count)
    return drawn.uri
