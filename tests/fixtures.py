"""A small synthetic log, and a run fitted on it without Ray."""

import pytest
import torch
import yaml

from decocdr_ray.backend import InProcess
from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.layout import RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location

__all__ = ["fit_arguments", "fit_in_process", "fitted_run", "quick_settings", "synthetic"]


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    return write_synthetic_logs(tmp_path_factory.mktemp("logs"), users=600, items=700, seed=1)


@pytest.fixture(scope="session")
def quick_settings():
    def settings(**sections):
        quick = {
            "retrieval": {"candidates": 150},
            "ranking": {"cuts": 3, "episodes": 1500, "steps": 100},
            "device": {"meta_steps": 30},
            "feedback": {"steps": 60},
        }
        names = quick | sections
        return Settings(**{name: quick.get(name, {}) | sections.get(name, {}) for name in names})

    return settings


@pytest.fixture(scope="session")
def fit_in_process(tmp_path_factory, synthetic, quick_settings):
    """Fits the synthetic log, or that log with some files replaced; None leaves a file out."""
    torch.set_num_threads(1)

    def fit(settings=None, seed=0, target=synthetic.target, **files):
        paths = [
            files.get(name, getattr(synthetic, name)) for name in ("events", "items", "profiles")
        ]
        logs = Logs(*((str(path),) if path else () for path in paths), target)
        run = RunFolder(Location.of(tmp_path_factory.mktemp("run")))
        run_loop(InProcess(), logs, run, settings or quick_settings(), seed, silent)
        return run

    return fit


@pytest.fixture(scope="session")
def fitted_run(fit_in_process):
    """Shared by all tests: copy it before changing it."""
    return fit_in_process()


@pytest.fixture
def fit_arguments(synthetic, quick_settings, tmp_path):
    """The command line that fits the synthetic log as `fitted_run` does, less `--out`."""

    def arguments(**sections):
        config = tmp_path / "settings.yaml"
        config.write_text(yaml.safe_dump(quick_settings(**sections).model_dump()))
        named = [
            f"--{name}={getattr(synthetic, name)}"
            for name in ("events", "items", "profiles", "target")
        ]
        return [*named, f"--config={config}", "--seed=0"]

    return arguments
