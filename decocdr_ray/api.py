"""The Python API. Torch and Ray are imported only by the calls that need them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decocdr_ray.destination import new_run
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    import polars as pl

    from decocdr_ray.backend import Backend
    from decocdr_ray.config import Settings
    from decocdr_ray.data.inspection import Inspection
    from decocdr_ray.data.logs import Logs
    from decocdr_ray.simulation import Simulator, Stage
    from decocdr_ray.summary import RunSummary

PathLike = str | os.PathLike[str]
# A path, pattern or URI; a pandas, Polars, Arrow or Ray table; a list of those; or a dict of them
# by domain.
Input = Any
STAGES: tuple[Stage, ...] = ("raw", "cloud", "device")
# Up to here, starting Ray takes longer than it saves.
_USERS_WITHOUT_RAY = 20_000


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
        _logs(events, items, profiles, target, settings, draft.root) as logs,
        _log_file() as log,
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
    with _logs(events, items, profiles, target or "", settings, folder) as logs:
        return inspect_logs(logs, settings.features.kinds)


class Run:
    """A finished run. `serve` and `token` need only its `cloud/` folder."""

    def __init__(self, path: PathLike) -> None:
        self.path = os.fspath(path)
        self._folder = RunFolder(Location.of(path))

    @cached_property
    def summary(self) -> RunSummary:
        from decocdr_ray.summary import RunSummary

        return RunSummary.load(self._folder)

    def recommend(
        self,
        users: Iterable[str],
        *,
        stage: Stage = "device",
        top: int = 10,
        address: str | None = None,
        stages: Stages = silent,
    ) -> pl.DataFrame:
        """`user_id, item_id, rank, score`. Users whom the run has never seen get cold lists.

        `cloud` and `device` lists come from one slate, so they are at most as long as that.
        """
        user_ids = [users] if isinstance(users, str) else list(users)
        if not all(isinstance(user_id, str) for user_id in user_ids):
            raise DecocdrError("user ids are text: pass '7', not 7")
        if stage not in STAGES:
            raise DecocdrError(f"unknown stage {stage!r}; the stages are {', '.join(STAGES)}")
        if top < 1:
            raise DecocdrError(f"top must be at least 1, not {top}")
        simulator = self._simulator
        if stage == "device" and not self._folder.devices.root.exists():
            raise DecocdrError(f"{self.path}: has no devices/ folder, which this stage needs")
        from decocdr_ray.lists import make_lists

        with self._backend(len(user_ids), address) as backend:
            return make_lists(backend, simulator, user_ids, stage, top, stages("Recommending"))

    @contextmanager
    def serve(
        self, *, host: str = "127.0.0.1", port: int = 8000, address: str | None = None
    ) -> Iterator[str]:
        """Serve inside the block. Yields the base URL once the endpoint answers."""
        from decocdr_ray.serving.server import serve

        with (
            _log_file() as log,
            serve(self.path, host=host, port=port, address=address, log=log) as url,
        ):
            yield url

    def token(self, user: str) -> str:
        """A bearer token that acts for this user only."""
        from decocdr_ray.serving.tokens import mint_token

        if not (isinstance(user, str) and user):
            raise DecocdrError("a user token needs a user id")
        return mint_token(self._folder.cloud, user)

    def admin_token(self) -> str:
        from decocdr_ray.serving.tokens import mint_token

        return mint_token(self._folder.cloud, None)

    @cached_property
    def _simulator(self) -> Simulator:
        target = self.summary.target
        from decocdr_ray.simulation import Simulator

        return Simulator(self._folder, target)

    @contextmanager
    def _backend(self, users: int, address: str | None) -> Iterator[Backend]:
        if users <= _USERS_WITHOUT_RAY and not (address or os.environ.get("RAY_ADDRESS")):
            from decocdr_ray.backend import InProcess

            yield InProcess()
            return
        from decocdr_ray.config import ClusterSettings
        from decocdr_ray.distributed.backend import OnRay
        from decocdr_ray.distributed.runtime import ray_session

        with _log_file() as log, ray_session(address, log=log):
            yield OnRay(self._folder, ClusterSettings())


@contextmanager
def _logs(
    events: Input, items: Input, profiles: Input, target: str, settings: Settings, folder: Location
) -> Iterator[Logs]:
    from decocdr_ray.data.logs import Logs
    from decocdr_ray.data.tables import as_sources

    with tempfile.TemporaryDirectory(prefix=".tables-", dir=folder.path) as path:
        scratch = Location.of(path)
        yield Logs(
            as_sources(events, "events", scratch),
            as_sources(items, "items", scratch),
            as_sources(profiles, "profiles", scratch),
            target,
            settings.data,
        )


@contextmanager
def _log_file() -> Iterator[Path]:
    """A file for Ray's output, which outlives the block only after an unexpected error."""
    with tempfile.NamedTemporaryFile(prefix="decocdr-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    with ExitStack() as cleanup:
        cleanup.callback(log.unlink)
        try:
            yield log
        except DecocdrError:
            raise
        except Exception as error:
            cleanup.pop_all()
            error.add_note(f"Ray's log is in {log}")
            raise
