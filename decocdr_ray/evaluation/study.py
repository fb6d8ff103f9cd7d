"""One whole evaluation: run every job, then gather the results."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.evaluation.answer import answer, notes
from decocdr_ray.evaluation.baselines.choice import quick_baselines, slow_baselines
from decocdr_ray.evaluation.experiments.domains import Domains
from decocdr_ray.evaluation.experiments.experiment import Experiment, Outcomes
from decocdr_ray.evaluation.experiments.lists import Example, Spread
from decocdr_ray.evaluation.experiments.reconstruction import Reconstruction
from decocdr_ray.evaluation.experiments.support import SupportSizes
from decocdr_ray.evaluation.experiments.variants import Privacy, Recipe, SampleShares, SlateSizes
from decocdr_ray.evaluation.method import Alone, Bench, Job, Method, Workers
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.results import Figures, Finding, Results, Row
from decocdr_ray.evaluation.scoring import METRICS, Scoring
from decocdr_ray.evaluation.splits import SLICES
from decocdr_ray.progress import Progress

KINDS: dict[str, type[Experiment]] = {
    "domains": Domains,
    "privacy": Privacy,
    "recipe": Recipe,
    "table2": SlateSizes,
    "table1": SupportSizes,
    "fig4": Reconstruction,
    "fig5": SampleShares,
    "fig6": Example,
    "fig8": Spread,
}


def run_study(
    bench: Bench,
    workers: Workers,
    data: ShardSummary,
    experiments: Sequence[str],
    slow: bool,
    progress: Progress,
) -> Results:
    task = bench.task
    chosen = {
        name: KINDS[name](bench)
        for name in experiments
        if task.local_domains or not KINDS[name].needs_local_data
    }
    # The longest jobs go first, so that the short ones fill the gaps.
    jobs: list[Job[Any]] = [Product(), *(job for each in chosen.values() for job in each.jobs())]
    jobs += [*(slow_baselines(task) if slow else []), *quick_baselines(task)]
    outcomes = run_jobs(bench, workers, list({job.name: job for job in jobs}.values()), progress)

    sizes = dict(outcomes.rows["raw"].users["slice"].value_counts().iter_rows())
    users = {"all": len(task.users)} | {name: sizes[name] for name in SLICES if name in sizes}
    methods = {name: _row(outcomes, name, list(users)) for name in outcomes.rows}
    compared = ["device", "cloud", "raw"]
    compared += [name for name in methods if name.startswith("device, K = ")]
    compared += [name for name in methods if methods[name].family != "product"]
    skipped = [name for name in experiments if name not in chosen]
    return Results(
        target=task.target,
        answer=answer(bench, methods, users),
        protocol=task.description,
        top=task.protocol.top,
        slate_size=bench.settings.feedback.slate_size,
        users=users,
        methods=methods,
        compared=compared,
        experiments={name: each.finding(outcomes) for name, each in chosen.items()},
        notes=notes(task, data, methods["device"], skipped),
        options=task.protocol.model_dump(),
        settings=bench.settings.model_dump(),
    )


def run_jobs(
    bench: Bench, workers: Workers, jobs: Sequence[Job[Any]], progress: Progress
) -> Outcomes:
    """Side by side where one worker does a job; those that follow the product's run come last."""
    jobs = [Scoring(job) if isinstance(job, Method) else job for job in jobs]
    found: dict[str, Any] = {}
    for follows in (False, True):
        due = [job for job in jobs if job.follows == follows]
        for job in due:
            if job.leads_workers(bench):
                found[job.name] = job.run(bench, workers)
                progress(len(found) / len(jobs))
        calls = [partial(_run_alone, job) for job in due if job.name not in found]
        for name, outcome in workers.map(calls):
            found[name] = outcome
            progress(len(found) / len(jobs))
    outcomes = Outcomes()
    for job in jobs:
        if isinstance(outcome := found[job.name], Finding):
            outcomes.findings[job.name] = outcome
        else:
            outcomes.rows |= {scored.ranking.name: scored for scored in outcome}
    return outcomes


def _run_alone(job: Job[Any], bench: Bench) -> tuple[str, Any]:
    return job.name, job.run(bench, Alone(bench))


def _row(outcomes: Outcomes, name: str, slices: list[str]) -> Row:
    scored = outcomes.rows[name]

    def figures(among: str) -> Figures:
        users = scored.users if among == "all" else scored.users.filter(slice=among)
        return Figures(
            **{metric: outcomes.mean(name, metric, among) for metric in METRICS},
            diversity=users.select(pl.col("diversity").mean()).item(),
            over_raw=outcomes.gain(name, "raw", among=among),
            device_over_it=outcomes.gain("device", name, among=among),
        )

    ranking = scored.ranking
    return Row(
        ranking.family,
        {among: figures(among) for among in slices},
        scored.coverage,
        scored.ndcg_on_used_items,
        ranking.costs,
        ranking.details,
    )
