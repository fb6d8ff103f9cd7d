"""A sweep's trials on Ray Tune."""

from collections.abc import Sequence
from typing import Any

from ray import tune

from decocdr_ray.distributed import overrides
from decocdr_ray.distributed.fleet import fleet_size
from decocdr_ray.distributed.resources import cpu_share, use_one_thread
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.sweeps import Sweep, Trial
from decocdr_ray.progress import Progress

_VARIABLES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would end the sweep as if it were done
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}


class _Following(tune.Callback):
    def __init__(self, progress: Progress, trials: int) -> None:
        self._progress, self._trials, self._done = progress, trials, 0

    def __reduce__(self) -> tuple:
        """Tune pickles its callbacks, and a progress bar can't be."""
        return tune.Callback, ()

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        """`trials` holds only those made so far, and `trial` does not yet count as finished."""
        self._done += 1
        self._progress(self._done / self._trials)


def run_trials(sweep: Sweep, trials: Sequence[Trial], progress: Progress) -> None:
    """Each trial stores its own result, so resuming needs none of Tune's pickles."""
    if not trials:
        return
    at_once = fleet_size(sweep.bench.settings.cluster.actors, len(trials))
    trainable = tune.with_resources(
        tune.with_parameters(_run_trial, sweep=sweep), {"cpu": cpu_share(at_once)}
    )
    with overrides.variables(_VARIABLES):
        results = tune.Tuner(
            trainable,
            param_space={"trial": tune.grid_search(list(trials))},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=sweep.bench.settings.cluster.actors,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=sweep.bench.folder.path,
                callbacks=[_Following(progress, len(trials))],
                failure_config=tune.FailureConfig(max_failures=1),
                verbose=0,
            ),
        ).fit()
    for error in results.errors:
        cause = getattr(error, "cause", None)
        raise cause if isinstance(cause, DecocdrError) else error


def _run_trial(config: dict[str, Trial], sweep: Sweep) -> dict[str, float]:
    use_one_thread()
    return {"ndcg": sweep.play(config["trial"])}
