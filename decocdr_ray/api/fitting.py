"""From logs to a run."""

from __future__ import annotations

import tempfile
from typing import TYPE_CHECKING

from decocdr_ray.api.inputs import Input, PathLike, open_logs, ray_log
from decocdr_ray.api.run import Run
from decocdr_ray.destination import new_run
from decocdr_ray.errors import DecocdrError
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
    address: str | None = None,
    stages: Stages = silent,
) -> Run:
    """Run the whole loop on Ray and store it in the folder `out`.

    Without `address`, this uses the Ray that the process is connected to, or starts a private one.
    `stages` is told the name of each stage, and returns a function that takes the share done.
    """
    from decocdr_ray.config import Settings

    settings = settings or Settings()
    if seed is not None and not 0 <= seed < 2**63:
        raise DecocdrError(f"the seed must be from 0 to 2**63 - 1, not {seed}")
    if not target:
        raise DecocdrError("the target is empty; `decocdr inspect` lists the domains")
    with (
        new_run(Location.of(out), overwrite=overwrite) as draft,
        # Tables are written into the run's folder, because every node can read that.
        open_logs(events, items, profiles, target, settings, draft.root) as logs,
        ray_log() as log,
    ):
        logs.check()
        started = stages("Starting Ray")
        from decocdr_ray.distributed.backend import OnRay
        from decocdr_ray.distributed.runtime import ray_session
        from decocdr_ray.loop import run_loop

        with ray_session(address, log=log):
            started(1)
            run_loop(OnRay(draft, settings.cluster), logs, draft, settings, seed, stages)
        draft.log.write_bytes(log.read_bytes())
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
    folder = Location.of(tempfile.gettempdir())
    with open_logs(events, items, profiles, target or "", settings, folder) as logs:
        return inspect_logs(logs, settings.features.kinds)
