"""A finished run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from decocdr_ray.api.inputs import PathLike, check_training_seed, ray_log
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    import polars as pl

    from decocdr_ray.backend import Backend
    from decocdr_ray.config import Settings
    from decocdr_ray.serving.operating import Operator
    from decocdr_ray.simulation import Simulator, Stage
    from decocdr_ray.summary import RunSummary

STAGES: tuple[Stage, ...] = ("raw", "cloud", "device")
# Up to here, starting Ray takes longer than it saves.
_USERS_WITHOUT_RAY = 20_000
_DAY = timedelta(days=1)


class Run:
    """A finished run. All but `summary` and `recommend` need only its `cloud/` folder."""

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

        with self._backend(len(user_ids), stage, address) as backend:
            return make_lists(backend, simulator, user_ids, stage, top, stages("Recommending"))

    @contextmanager
    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        metrics_port: int | None = None,
        address: str | None = None,
        **settings: object,
    ) -> Iterator[str]:
        """Serve inside the block. Yields the base URL once the endpoint answers.

        `settings` are those of `ServingSettings`.
        """
        from decocdr_ray.serving.server import serve
        from decocdr_ray.serving.settings import ServingSettings

        with (
            ray_log() as log,
            serve(
                self.path,
                ServingSettings.of(settings),
                host=host,
                port=port,
                metrics_port=metrics_port,
                address=address,
                log=log,
            ) as url,
        ):
            yield url

    @contextmanager
    def operate(self, database: str | None = None) -> Iterator[Operator]:
        """Versions, experiments, keys and users' data, whether or not an endpoint is running.

        `database` is the endpoint's: by default $DECOCDR_DATABASE_URL, or the run's SQLite file.
        """
        from decocdr_ray.serving.operating import Operator
        from decocdr_ray.serving.settings import ServingSettings
        from decocdr_ray.serving.store.database import Database

        cloud = self._folder.fitted_cloud()
        with closing(Database(cloud, ServingSettings.of({"database": database}))) as opened:
            yield Operator(cloud, opened)

    def retrain(
        self,
        *,
        settings: Settings | None = None,
        seed: int = 0,
        promote: bool = False,
        despite_erasures: bool = False,
        database: str | None = None,
        address: str | None = None,
        stages: Stages = silent,
    ) -> str:
        """Train on the logs and the endpoint's feedback, and return the published version.

        The settings are by default those of the fit, if `run.json` is at hand. Columns keep
        their kinds in the live version, unless `settings` names them. If a user whom it learns
        from is erased meanwhile, it raises and publishes nothing, unless `despite_erasures`.
        """
        from decocdr_ray.config import Settings
        from decocdr_ray.distributed.backend import OnRay
        from decocdr_ray.distributed.runtime import ray_session
        from decocdr_ray.serving.retraining import retrain

        check_training_seed(seed)
        fitted = self.summary.settings if self._folder.summary.exists() else {}
        # The versions know their kinds, which may have been changed since the fit.
        fitted = fitted | {"features": fitted.get("features", {}) | {"kinds": {}}}
        settings = settings or Settings.model_validate(fitted)
        with self.operate(database) as operator, ray_log() as log:
            scratch = RunFolder(operator.cloud.root)  # Ray Train keeps a hidden folder there
            with ray_session(address, log=log), OnRay(scratch, settings.cluster) as backend:
                version = retrain(
                    operator,
                    backend.train,
                    settings,
                    seed,
                    stages,
                    despite_erasures=despite_erasures,
                )
            if promote:
                operator.promote(version)
        return version

    def token(self, user: str, lifetime: timedelta = _DAY) -> str:
        """A bearer token that acts for this user only."""
        from decocdr_ray.serving.tokens import mint_token

        if not (isinstance(user, str) and user):
            raise DecocdrError("a user token needs a user id")
        return mint_token(self._folder.cloud, user, lifetime=lifetime)

    def admin_token(self, lifetime: timedelta = _DAY) -> str:
        from decocdr_ray.serving.tokens import mint_token

        return mint_token(self._folder.cloud, None, lifetime=lifetime)

    @cached_property
    def _simulator(self) -> Simulator:
        target = self.summary.target
        from decocdr_ray.simulation import Simulator

        return Simulator(self._folder, target)

    @contextmanager
    def _backend(self, users: int, stage: Stage, address: str | None) -> Iterator[Backend]:
        if users <= _USERS_WITHOUT_RAY and not (address or os.environ.get("RAY_ADDRESS")):
            from decocdr_ray.backend import InProcess

            yield InProcess()
            return
        from decocdr_ray.config import ClusterSettings
        from decocdr_ray.distributed.backend import OnRay
        from decocdr_ray.distributed.runtime import ray_session

        on_gpus = stage == "device" and self.summary.settings["cluster"]["gpus"]
        with ray_log() as log, ray_session(address, log=log):
            yield OnRay(self._folder, ClusterSettings(gpus="auto" if on_gpus else False))
