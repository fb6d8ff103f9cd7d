"""From logs to a run."""

from __future__ import annotations

import tempfile
from typing import TYPE_CHECKING

from decocdr_ray.api.inputs import (
    Input,
    PathLike,
    check_target,
    check_training_seed,
    open_logs,
    ray_log,
)
from decocdr_ray.api.run import Run
from decocdr_ray.destination import check_free, new_run
from decocdr_ray.errors import DecocdrError
from decocdr_ray.journal import STAGE_KINDS, Journal
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    from decocdr_ray.config import Settings
    from decocdr_ray.data.inspection import Inspection


def fit(
    events: Input,
    *,
    target: str,
    out: PathLike,
    items: Input = (),
    profiles: Input = (),
    settings: Settings | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    until: str | None = None,
    address: str | None = None,
    stages: Stages = silent,
) -> Run:
    """Run the whole loop on Ray and store it in the folder `out`.

    After an interruption, the same call goes on from the last finished stage. `until` interrupts
    it on purpose, by raising `Paused`: after `shards`, `first-step`, or the next round's `devices`
    or `second-step`.

    Without `address`, this uses the Ray that the process is connected to, or starts a private one.
    `stages` is told the name of each stage, and returns a function that takes the share done.
    """
    from decocdr_ray.config import Settings
    from decocdr_ray.fingerprint import fingerprint

    settings = settings or Settings()
    if seed is not None:
        check_training_seed(seed)
    check_target(target)
    if until not in (None, *STAGE_KINDS):
        raise DecocdrError(f"unknown stage {until!r}; the stages are {', '.join(STAGE_KINDS)}")
    place = Location.of(out)
    check_free(place, overwrite)
    # Tables are written beside the run, because every node can read that.
    with open_logs(events, items, profiles, target, settings, place.parent) as logs:
        logs.check()
        with (
            new_run(place, fingerprint(logs, settings, seed), overwrite=overwrite) as draft,
            ray_log(draft.run.log) as log,
        ):
            started = stages("Starting Ray")
            from decocdr_ray.distributed.backend import OnRay
            from decocdr_ray.distributed.runtime import ray_session
            from decocdr_ray.loop import run_loop

            journal = Journal(draft.run.cloud, stages, draft.journal, until, draft.check)
            with ray_session(address, log=log), OnRay(draft.run, settings.cluster) as backend:
                started(1)
                run_loop(backend, logs, draft.run, settings, seed, stages, journal)
    return Run(out)


def inspect(
    events: Input,
    *,
    target: str | None = None,
    items: Input = (),
    profiles: Input = (),
    settings: Settings | None = None,
) -> Inspection:
    """Read the logs as `fit` would, in this process, and say what was understood."""
    from decocdr_ray.config import Settings
    from decocdr_ray.data.inspection import inspect_logs

    settings = settings or Settings()
    with (
        tempfile.TemporaryDirectory() as folder,
        open_logs(events, items, profiles, target or "", settings, Location.of(folder)) as logs,
    ):
        return inspect_logs(logs, settings.features.kinds)
