"""The Ray Serve application: one autoscaling deployment, since each further hop costs more
than a recall."""

import os
from collections.abc import Mapping
from pathlib import Path

import ray
from ray import serve
from starlette.applications import Starlette

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder, RunFolder
from decocdr_ray.serving.settings import DATABASE_VARIABLE, ServingSettings
from decocdr_ray.serving.signing import read_keys
from decocdr_ray.serving.store.database import database_url
from decocdr_ray.storage import Location

# For Serve's controller, from which the proxies and the replicas inherit them.
# The files in serve_configs/ repeat them.
SERVE_VARIABLES = {
    "RAY_SERVE_ENABLE_HA_PROXY": "1",  # requests bypass Serve's Python proxy
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_LOG_TO_STDERR": "1",  # or a replica's errors would not reach the driver's log
    "RAY_SERVE_HAPROXY_LOG_TARGET": "/dev/null",  # or each request would be sent to syslog
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "20",  # at 5, a busy machine's proxy is given up
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "decocdr_ray.serving.ingress.middlewares",
}


@serve.ingress()
class Endpoint:
    def __init__(self, cloud: CloudFolder, settings: ServingSettings) -> None:
        # Only replicas pay for these imports.
        from decocdr_ray.distributed.resources import use_one_thread
        from decocdr_ray.serving.metrics import Metrics
        from decocdr_ray.serving.routes import http_application
        from decocdr_ray.serving.service import Service

        check_nodes(cloud, settings)
        use_one_thread()  # a replica is one core; more load gets more replicas
        maps = Path(ray.get_runtime_context().get_temp_dir()) / "decocdr-maps"
        service = Service(cloud, settings, maps)

        async def prepare_bundles() -> None:
            for version in service.roster.loaded:
                service.device_models.prepare(version)

        self._http = http_application(service, Metrics(service).export, prepare_bundles)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._http


def application(cloud: CloudFolder, settings: ServingSettings) -> serve.Application:
    cpus = int(ray.cluster_resources().get("CPU", 0)) if ray.is_initialized() else 0
    deployment = serve.deployment(
        name="Endpoint",
        ray_actor_options={"num_cpus": 1},
        max_ongoing_requests=128,
        max_queued_requests=128,  # beyond both, a replica answers 503 at once
        backpressure_config={"retry_after_s": 1},
        max_constructor_retry_count=2,
        logging_config={"enable_access_log": False},
        autoscaling_config={
            "min_replicas": settings.min_replicas,
            "max_replicas": settings.max_replicas or max(cpus, settings.min_replicas),
            "target_ongoing_requests": 16,  # a few waiting requests are what makes a batch
            "metrics_interval_s": 1,
            "look_back_period_s": 5,
            "upscale_delay_s": 5,
            "downscale_delay_s": settings.idle_seconds,
        },
    )
    return deployment(Endpoint).bind(cloud, settings)


def build(args: Mapping[str, object]) -> serve.Application:
    """The builder that serve_configs/ names. The run is `args["run"]`, or else $DECOCDR_RUN.

    The other arguments are `ServingSettings`.
    """
    if "database" in args:  # Serve shows its arguments to whoever asks for its config
        raise DecocdrError(f"name the database in ${DATABASE_VARIABLE}, not in the arguments")
    settings = ServingSettings.of({**args, "run": None})
    run = args.get("run") or os.environ.get("DECOCDR_RUN")
    if not run:
        raise DecocdrError("name the run folder in the argument 'run' or in $DECOCDR_RUN")
    return application(servable(str(run), settings), settings)


def servable(run: str, settings: ServingSettings) -> CloudFolder:
    """The run's cloud folder, after the checks that can be made without loading the model."""
    cloud = RunFolder(Location.of(run)).fitted_cloud()
    read_keys(cloud)
    database_url(cloud, settings)
    return cloud


def check_nodes(cloud: CloudFolder, settings: ServingSettings) -> None:
    nodes = sum(node["Alive"] for node in ray.nodes())
    if nodes > 1 and database_url(cloud, settings).drivername == "sqlite":
        raise DecocdrError(
            f"SQLite cannot serve {nodes} nodes, because its locks and its log work within one "
            f"machine only: name a PostgreSQL in ${DATABASE_VARIABLE}"
        )
