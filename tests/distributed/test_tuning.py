from types import SimpleNamespace

from decocdr_ray import Settings
from decocdr_ray.distributed.tuning import run_trials
from decocdr_ray.evaluation.sweeps import Trial
from decocdr_ray.storage import Location


def test_progress_counts_all_trials_though_tune_makes_them_one_by_one(ray_cluster, tmp_path):
    bench = SimpleNamespace(settings=Settings(cluster={"actors": 1}), folder=Location.of(tmp_path))
    sweep, shares = SimpleNamespace(bench=bench, play=lambda trial: 0.5), []
    run_trials(sweep, [Trial({}, seed) for seed in range(4)], shares.append)
    assert shares == [0.25, 0.5, 0.75, 1]
