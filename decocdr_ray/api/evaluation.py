"""From logs to a report, or to the settings that score best."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from decocdr_ray.api.inputs import Input, PathLike, check_target, open_logs, ray_log
from decocdr_ray.api.results_folder import scratch_in, write_json
from decocdr_ray.api.run import STAGES
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.experiments.names import DEFAULT_EXPERIMENTS, EXPERIMENTS
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    from decocdr_ray.config import Settings
    from decocdr_ray.data.counts import ShardSummary
    from decocdr_ray.evaluation.method import Bench
    from decocdr_ray.evaluation.results import Results
    from decocdr_ray.evaluation.sweeps import SweepResults
    from decocdr_ray.simulation import Stage


def evaluate(
    events: Input,
    *,
    target: str,
    out: PathLike,
    items: Input = (),
    profiles: Input = (),
    truth: Input = (),
    settings: Settings | None = None,
    experiments: Sequence[str] = DEFAULT_EXPERIMENTS,
    slow: bool = False,
    overwrite: bool = False,
    address: str | None = None,
    stages: Stages = silent,
    **protocol: Any,
) -> Results:
    """Compare the product with baselines on Ray, and write `out`/report.html and metrics.json.

    `slow` adds the paper's baselines. Other keywords are fields of `evaluation.protocol.Protocol`.
    """
    experiments = [experiments] if isinstance(experiments, str) else experiments
    if unknown := [name for name in experiments if name not in EXPERIMENTS]:
        raise DecocdrError(f"unknown experiment {unknown[0]!r}; there are {', '.join(EXPERIMENTS)}")
    folder = Location.of(out)
    metrics, report = folder / "metrics.json", folder / "report.html"
    if not overwrite and (metrics.exists() or report.exists()):
        raise DecocdrError(f"{folder}: already holds a report; choose another or use --overwrite")
    inputs = events, items, profiles, truth
    with _bench(inputs, target, settings, protocol, folder, address, stages) as (bench, data):
        from decocdr_ray.distributed.evaluation import RayWorkers
        from decocdr_ray.evaluation.report import render_report
        from decocdr_ray.evaluation.study import run_study

        with closing(RayWorkers(bench)) as workers:
            results = run_study(bench, workers, data, experiments, slow, stages("Running methods"))
        write_json(metrics, results)
        report.write_bytes(render_report(results).encode())
    return results


def sweep(
    events: Input,
    *,
    target: str,
    space: Mapping[str, Sequence[Any]],
    out: PathLike,
    items: Input = (),
    profiles: Input = (),
    settings: Settings | None = None,
    stage: Stage = "device",
    seeds: int = 3,
    points: int = 20,
    address: str | None = None,
    stages: Stages = silent,
    **protocol: Any,
) -> SweepResults:
    """Try up to `points` combinations of `space` with Ray Tune, and write `out`/best.yaml.

    Trials that have finished in `out` with the same logs and settings are not run again.
    """
    from decocdr_ray.config import Settings
    from decocdr_ray.evaluation.sweeps import (
        Sweep,
        Trial,
        best_config,
        check_replaceable,
        points_of,
    )

    if stage not in STAGES:
        raise DecocdrError(f"unknown stage {stage!r}; the stages are {', '.join(STAGES)}")
    if min(seeds, points) < 1:
        raise DecocdrError("seeds and points must be at least 1")
    settings, folder = settings or Settings(), Location.of(out)
    best, figures, records = folder / "best.yaml", folder / "sweep.json", folder / "trials"
    check_replaceable(best, figures)
    tried, inputs = points_of(space, settings, points), (events, items, profiles, ())
    with _bench(inputs, target, settings, protocol, folder, address, stages) as (bench, _):
        from decocdr_ray.distributed.tuning import run_trials

        search, first = Sweep.of(bench, stage, records), bench.task.protocol.seed
        trials = [Trial(changes, first + n) for n in range(seeds) for changes in tried]
        due = [trial for trial in trials if not search.is_done(trial)]
        run_trials(search, due, stages(f"Running {len(due)} of {len(trials)} trials"))
        results = search.results(tried, range(first, first + seeds))
        write_json(figures, results)
        best.write_bytes(best_config(settings, results).encode())
    return results


@contextmanager
def _bench(
    inputs: tuple[Input, Input, Input, Input],
    target: str,
    settings: Settings | None,
    options: Mapping[str, Any],
    out: Location,
    address: str | None,
    stages: Stages,
) -> Iterator[tuple[Bench, ShardSummary]]:
    """Read and split the logs. Inside the block Ray is ready."""
    from decocdr_ray.config import Settings
    from decocdr_ray.evaluation.checking import checked
    from decocdr_ray.evaluation.protocol import Protocol

    settings, protocol = settings or Settings(), checked(Protocol, options)
    check_target(target)
    if protocol.top > (k := settings.feedback.slate_size):
        raise DecocdrError(f"top is {protocol.top}, and a slate has only {k} items")
    events, items, profiles, truth = inputs
    with (
        scratch_in(out) as scratch,
        open_logs(events, items, profiles, target, settings, scratch) as logs,
        ray_log() as log,
    ):
        logs.check()
        started = stages("Starting Ray")
        from decocdr_ray.distributed.backend import OnRay
        from decocdr_ray.distributed.runtime import ray_session
        from decocdr_ray.evaluation.method import Bench
        from decocdr_ray.evaluation.reading import read_task, read_truth

        given = read_truth(truth, settings.data.float_ids, scratch)
        with ray_session(address, log=log):
            started(1)
            splitting, shards = stages("Splitting the logs"), RunFolder(scratch / "shards")
            task, data = read_task(OnRay(shards, settings.cluster), logs, shards, protocol, given)
            splitting(1)
            yield Bench(task, settings, scratch), data
