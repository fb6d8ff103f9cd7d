"""From logs to a measure of what the provider could learn."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from decocdr_ray.api.inputs import Input, PathLike, open_logs, ray_log
from decocdr_ray.destination import check_lasting
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    from decocdr_ray.backend import Backend
    from decocdr_ray.config import Settings
    from decocdr_ray.evaluation.audit.results import Audit

_PAGE, _FIGURES = "audit.html", "audit.json"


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
    seed: int = 0,
    overwrite: bool = False,
    address: str | None = None,
    stages: Stages = silent,
) -> Audit:
    """Play a curious provider, and write `audit.html` and `audit.json` into the folder `out`.

    `traits` names attributes of local items; `epsilons` are tried beside that of `settings`.
    It runs in this process, unless `address` or $RAY_ADDRESS names a cluster.
    """
    import msgspec

    from decocdr_ray.config import Settings

    settings, folder = settings or Settings(), Location.of(out)
    check_lasting(folder)
    if not (target and 0 <= seed < 2**32):
        raise DecocdrError("an audit needs a target, and a seed from 0 to 2**32 - 1")
    if len(epsilons) > 6 or not all(0 < epsilon <= 20 for epsilon in epsilons):
        raise DecocdrError("an audit takes up to six values of ε, above 0 and at most 20")
    if not overwrite and any((folder / name).exists() for name in (_PAGE, _FIGURES)):
        raise DecocdrError(f"{folder}: already holds an audit; choose another or use --overwrite")
    if folder.filesystem.type_name != "local":
        raise DecocdrError(f"{folder}: an audit needs a local or mounted folder")
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".audit-", dir=folder.path) as path,
        open_logs(events, items, profiles, target, settings, scratch := Location.of(path)) as logs,
    ):
        logs.check()
        from decocdr_ray.evaluation.audit.results import render
        from decocdr_ray.evaluation.audit.study import Auditor
        from decocdr_ray.evaluation.protocol import Protocol
        from decocdr_ray.evaluation.reading import read_task

        run = RunFolder(scratch / "run")
        with _backend(RunFolder(scratch), settings, address) as backend:
            task, _ = read_task(backend, logs, run, Protocol(seed=seed))
            found = Auditor(backend, task, run, settings).audit(list(traits), epsilons, stages)
    (folder / _FIGURES).write_bytes(msgspec.json.format(msgspec.json.encode(found)))
    (folder / _PAGE).write_bytes(render(found).encode())
    return found


@contextmanager
def _backend(run: RunFolder, settings: Settings, address: str | None) -> Iterator[Backend]:
    if not (address or os.environ.get("RAY_ADDRESS")):
        from decocdr_ray.backend import InProcess

        yield InProcess()
        return
    from decocdr_ray.distributed.backend import OnRay
    from decocdr_ray.distributed.runtime import ray_session

    with ray_log() as log, ray_session(address, log=log), OnRay(run, settings.cluster) as backend:
        yield backend
