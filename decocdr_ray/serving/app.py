"""The Ray Serve application: one autoscaling deployment, since each further hop costs more
than a recall."""

import os
from collections.abc import Mapping

from ray import serve
from starlette.applications import Starlette

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder, RunFolder
from decocdr_ray.serving.routes import http_application
from decocdr_ray.serving.tokens import TokenVerifier
from decocdr_ray.storage import Location

# For Serve's controller, from which the proxies and the replicas inherit them.
# The files in serve_configs/ repeat them.
SERVE_VARIABLES = {
    "RAY_SERVE_ENABLE_HA_PROXY": "1",  # requests bypass Serve's Python proxy
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_LOG_TO_STDERR": "1",  # or a replica's errors would not reach the driver's log
    "RAY_SERVE_HAPROXY_LOG_TARGET": "/dev/null",  # or each request would be sent to syslog
}


@serve.ingress()
class Endpoint:
    def __init__(self, cloud: CloudFolder) -> None:
        # Only replicas pay for these imports.
        from decocdr_ray.cloud.provider import Provider
        from decocdr_ray.distributed.resources import use_one_thread

        use_one_thread()  # a replica is one core; more load gets more replicas
        self._http = http_application(cloud, Provider.open(cloud))

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._http


def application(cloud: CloudFolder, *, max_replicas: int = 2) -> serve.Application:
    deployment = serve.deployment(
        name="Endpoint",
        ray_actor_options={"num_cpus": 1},
        max_ongoing_requests=128,
        max_queued_requests=128,  # beyond both, a replica answers 503 at once
        backpressure_config={"retry_after_s": 1},
        max_constructor_retry_count=2,
        logging_config={"enable_access_log": False},
        autoscaling_config={
            "min_replicas": 1,
            "max_replicas": max_replicas,
            "target_ongoing_requests": 16,  # a few waiting requests are what makes a batch
            "metrics_interval_s": 1,
            "look_back_period_s": 5,
            "upscale_delay_s": 5,
            "downscale_delay_s": 120,
        },
    )
    return deployment(Endpoint).bind(cloud)


def build(args: Mapping[str, str]) -> serve.Application:
    """The builder that serve_configs/ names. The run is `args["run"]`, or else $DECOCDR_RUN."""
    if unknown := sorted(set(args) - {"run"}):
        raise DecocdrError(f"unknown argument {unknown[0]!r}: the only one is 'run'")
    run = args.get("run") or os.environ.get("DECOCDR_RUN")
    if not run:
        raise DecocdrError("name the run folder in the argument 'run' or in $DECOCDR_RUN")
    return application(servable(run))


def servable(run: str) -> CloudFolder:
    """The run's cloud folder, after the checks that can be made without loading the model."""
    from decocdr_ray.cloud.versions import newest_version

    cloud = RunFolder(Location.of(run)).cloud
    if not cloud.root.is_folder():
        raise DecocdrError(f"{run} is not a run: it has no cloud folder")
    newest_version(cloud)
    TokenVerifier(cloud)
    return cloud
