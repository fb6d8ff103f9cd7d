"""From logs to a measure of what the provider could learn."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from decocdr_ray.api.inputs import Input, PathLike, check_target, open_logs, ray_log
from decocdr_ray.api.results_folder import scratch_in, write_json
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    from decocdr_ray.backend import Backend
    from decocdr_ray.config import Settings
    from decocdr_ray.evaluation.audit.results import Audit
    from decocdr_ray.evaluation.splits import Cut


def audit(
    events: Input,
    *,
    target: str,
    out: PathLike,
    items: Input = (),
    profiles: Input = (),
    traits: Sequence[str] = (),
    epsilons: Sequence[float] = (1, 2, 8),
    settings: Settings | None = None,
    cut: Cut | None = None,
    seed: int = 0,
    overwrite: bool = False,
    address: str | None = None,
    stages: Stages = silent,
) -> Audit:
    """Play a curious provider, and write `audit.html` and `audit.json` into the folder `out`.

    `traits` names attributes of local items; `epsilons` are tried beside that of `settings`.
    It runs in this process, unless `address` or $RAY_ADDRESS names a cluster.
    """
    from decocdr_ray.config import Settings
    from decocdr_ray.evaluation.checking import checked
    from decocdr_ray.evaluation.protocol import Protocol

    settings, protocol = settings or Settings(), checked(Protocol, {"cut": cut, "seed": seed})
    check_target(target)
    if len(epsilons) > 6 or not all(0 < epsilon <= 20 for epsilon in epsilons):
        raise DecocdrError("an audit takes up to six values of ε, above 0 and at most 20")
    folder = Location.of(out)
    figures, page = folder / "audit.json", folder / "audit.html"
    if not overwrite and (figures.exists() or page.exists()):
        raise DecocdrError(f"{folder}: already holds an audit; choose another or use --overwrite")
    with (
        scratch_in(folder) as scratch,
        open_logs(events, items, profiles, target, settings, scratch) as logs,
    ):
        logs.check()
        from decocdr_ray.evaluation.audit.results import render
        from decocdr_ray.evaluation.audit.study import Auditor
        from decocdr_ray.evaluation.reading import read_task

        run, traits = RunFolder(scratch / "run"), [traits] if isinstance(traits, str) else traits
        with _backend(RunFolder(scratch), settings, address) as backend:
            task, _ = read_task(backend, logs, run, protocol)
            found = Auditor(backend, task, run, settings).audit(list(traits), epsilons, stages)
        write_json(figures, found)
        page.write_bytes(render(found).encode())
    return found


@contextmanager
def _backend(run: RunFolder, settings: Settings, address: str | None) -> Iterator[Backend]:
    if not (address or os.environ.get("RAY_ADDRESS")):
        from threadpoolctl import threadpool_limits

        from decocdr_ray.backend import InProcess

        # The matrices are small, and three libraries' thread pools would fight over the cores.
        with threadpool_limits(1):
            yield InProcess()
        return
    from decocdr_ray.distributed.backend import OnRay
    from decocdr_ray.distributed.runtime import ray_session

    with ray_log() as log, ray_session(address, log=log), OnRay(run, settings.cluster) as backend:
        yield backend
