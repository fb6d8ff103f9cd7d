"""Runs the endpoint for as long as a block of code lasts."""

import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import ray
import ray.serve

from decocdr_ray.distributed.private import Exporter, short_lived_folder
from decocdr_ray.distributed.runtime import ray_session
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.app import SERVE_VARIABLES, application, check_nodes, servable
from decocdr_ray.serving.settings import ServingSettings
from decocdr_ray.serving.store.database import Database

_LOOPBACK, _EVERYWHERE = "127.0.0.1", "0.0.0.0"
_HEALTH_TIMEOUT_S = 60
_STARTS = 3


@contextmanager
def serve(
    run: str,
    settings: ServingSettings | None = None,
    *,
    host: str = _LOOPBACK,
    port: int = 8000,
    metrics_port: int | None = None,
    address: str | None = None,
    log: Path,
) -> Iterator[str]:
    """Serve a run, and yield the base URL once it answers. Port 0 stands for any free port."""
    settings = settings or ServingSettings()
    cloud = servable(run, settings)
    host = _LOOPBACK if host == "localhost" else host
    if host not in (_LOOPBACK, _EVERYWHERE):
        # Replicas bind the same host, and HAProxy looks for them on loopback.
        raise DecocdrError(f"cannot serve on {host}: the host is {_LOOPBACK} or {_EVERYWHERE}")
    wanted_port = port
    _free_ports(host, wanted_port)  # a port in use is told at once

    exporter = None if metrics_port is None else _exporter(cloud, metrics_port)
    Database(cloud, settings).close()  # a wrong URL is told at once

    with (
        short_lived_folder() as folder,
        ray_session(address, log=log, exporter=exporter),
        ExitStack() as on_exit,
    ):
        check_nodes(cloud, settings)
        _check_cluster(host, settings)
        on_exit.callback(ray.serve.shutdown)
        for attempt in range(1, _STARTS + 1):
            try:
                port = _start(cloud, settings, host, wanted_port, folder)
                break
            except (RuntimeError, TimeoutError) as error:
                # Serve starts HAProxy once, seconds after its ports were found free.
                if attempt == _STARTS or "HAProxy" not in str(error):
                    raise DecocdrError(f"cannot serve: {_cause(error)} (see {log})") from error
                ray.serve.shutdown()

        head_node = ray.get_runtime_context().gcs_address.rpartition(":")[0]
        reachable = _LOOPBACK if host == _LOOPBACK else head_node
        if not _becomes_healthy(reachable, port):
            raise DecocdrError(f"the endpoint does not answer on port {port} (see {log})")
        yield f"http://{reachable}:{port}"


def _start(
    cloud: CloudFolder, settings: ServingSettings, host: str, port: int, folder: Path
) -> int:
    (port,) = _free_ports(host, port)
    variables = SERVE_VARIABLES | _local_variables(folder)
    ray.serve.start(
        http_options={"host": host, "port": port},
        controller_options={"runtime_env": {"env_vars": variables}},
    )
    ray.serve.run(application(cloud, settings), name="decocdr")
    return port


def _free_ports(host: str, *wanted: int) -> list[int]:
    """The wanted ports, with a different free one for each 0."""
    with ExitStack() as held:
        ports = []
        for port in wanted:
            probe = held.enter_context(socket.socket())
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as HAProxy does
            try:
                probe.bind((host, port))
            except (OSError, OverflowError) as error:
                cause = getattr(error, "strerror", "no such port").lower()
                raise DecocdrError(f"cannot serve on port {port}: {cause}") from None
            ports.append(probe.getsockname()[1])
        return ports


def _exporter(cloud: CloudFolder, port: int) -> Exporter:
    """Ray's exporter wants Ray's token, so Prometheus needs one that outlasts a restart."""
    token = cloud.state / "ray.token"
    if not token.exists():
        token.write_bytes(secrets.token_hex(32).encode(), secret=True)
    return Exporter(_free_ports(_LOOPBACK, port)[0], token.read_bytes().decode())


def _check_cluster(host: str, settings: ServingSettings) -> None:
    if 0 < (cpus := ray.cluster_resources().get("CPU", 0)) < settings.min_replicas:
        raise DecocdrError(f"{settings.min_replicas} replicas need a CPU each, of {cpus:g}")
    if ray.serve.status().proxies:  # its settings would win, and leaving would shut it down
        raise DecocdrError("Ray Serve already runs on this cluster: use `serve deploy` there")
    if host == _LOOPBACK and sum(node["Alive"] for node in ray.nodes()) > 1:
        raise DecocdrError(f"several nodes cannot serve on loopback: use the host {_EVERYWHERE}")


def _local_variables(folder: Path) -> dict[str, str]:
    """Serve's fixed files and side ports, moved so that two servers can share a machine."""
    fallback, metrics, statistics = _free_ports(_EVERYWHERE, 0, 0, 0)
    return {
        "RAY_SERVE_FALLBACK_PROXY_HTTP_PORT": str(fallback),
        "RAY_SERVE_HAPROXY_METRICS_PORT": str(metrics),
        "RAY_SERVE_HAPROXY_STATS_PORT": str(statistics),
        "RAY_SERVE_HAPROXY_CONFIG_FILE_LOC": str(folder / "haproxy.cfg"),
        "RAY_SERVE_HAPROXY_SERVER_STATE_BASE": str(folder),
        "RAY_SERVE_HAPROXY_SERVER_STATE_FILE": str(folder / "state"),
        # Ray adds a node id of 56 characters to these, and a socket's path is capped.
        "RAY_SERVE_HAPROXY_SOCKET_PATH": str(folder / "a"),
        "RAY_SERVE_HAPROXY_EXPORTER_SOCKET_PATH": str(folder / "e"),
        "RAY_SERVE_HAPROXY_METRICS_SOCKET_PATH": str(folder / "m"),
        "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "2",  # Ctrl-C would take 30 s
    }


def _cause(error: Exception) -> str:
    """What a replica raised, if one did: Serve's own error leaves that out."""
    reports = [
        deployment.message
        for status in ray.serve.status().applications.values()
        for deployment in status.deployments.values()
    ]
    raised = re.findall(r"^[\w.]+Error: .+", "\n".join(reports), re.MULTILINE)
    cause = raised[-1] if raised else str(error).partition("\n")[0]
    return cause.removeprefix("decocdr_ray.errors.DecocdrError: ")


def _becomes_healthy(host: str, port: int) -> bool:
    """HAProxy learns of a replica a moment after Serve calls it running."""
    deadline = time.monotonic() + _HEALTH_TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(OSError, HTTPException), closing(HTTPConnection(host, port, 5)) as http:
            http.request("GET", "/healthz")
            if http.getresponse().status == 200:
                return True
        time.sleep(0.1)
    return False
