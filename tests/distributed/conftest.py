"""An S3 server and a Ray cluster of three nodes, all on loopback."""

import logging
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from pyarrow import fs

PROJECT = Path(__file__).parents[2]
RAY = str(Path(sys.executable).with_name("ray"))
_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
# As `ray.cluster_utils` adds a node: `ray start` joins none that is confined to loopback.
_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
own = RayParams(
    gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=10**8,
    node_manager_port=0, min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0,
)
node = Node(own, head=False)
print("Ray runtime started")
signal.pause()
"""


class S3:
    """Moto, behind a door where a test can act between a write and its answer."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._moto = DomainDispatcherApplication(create_backend_app)
        self._one_at_a_time = threading.Lock()  # Moto closes an object that another is reading
        self.waiting = {}

    def after_writing(self, pattern, action):
        """Once, when an object whose path matches has been stored."""
        self.waiting[pattern] = action

    def __call__(self, request, start_response):
        with self._one_at_a_time:
            answer = list(self._moto(request, start_response))
            method, query = request["REQUEST_METHOD"], request["QUERY_STRING"]
            if method == ("POST" if "uploadId" in query else "PUT"):
                for pattern in [p for p in self.waiting if re.search(p, request["PATH_INFO"])]:
                    self.waiting.pop(pattern)()
        return answer


@pytest.fixture(scope="module")
def s3():
    """Has the bucket `decocdr`. Its address and keys are in the environment."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    store = S3()
    server = make_server("127.0.0.1", 0, store, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    store.variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in store.variables.items():
            patch.setenv(name, value)
        filesystem, bucket = fs.FileSystem.from_uri("s3://decocdr?allow_bucket_creation=true")
        filesystem.create_dir(bucket)
        yield store
    server.shutdown()


class Cluster:
    """A head without CPUs and two nodes with one each.

    Home, working folder and temporary files lie under one path. Where the system allows it, each
    node has a disk of its own there, so that nothing reaches another node except by Ray or S3.
    """

    def __init__(self, home, variables, process_tree):
        self._home, self._process_tree, self.nodes = home, process_tree, []
        self._port, self._dashboard = _free_ports(2)
        # Ray asks no cloud's metadata address where it is if it finds this file.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self._environment = variables | {
            "PATH": f"{Path(RAY).parent}{os.pathsep}{os.environ['PATH']}",
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(home)),
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "RAY_worker_niceness": "0",
            "RAY_health_check_period_ms": "1000",
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        }

    def start(self):
        head = [RAY, "start", "--head", "--block", "--num-cpus=0", f"--port={self._port}"]
        head += [f"--dashboard-port={self._dashboard}", "--dashboard-agent-listen-port=0"]
        self._start_nodes([*head, "--object-store-memory=100000000"], 1)
        disk = f"mount -t tmpfs none {self._home} && cd && echo {{}} > ray_bootstrap_config.yaml"
        apart = [*_OWN_MOUNTS, "sh", "-c", f'{disk} && exec "$@"', "node"]
        if subprocess.run([*apart, "true"], env=self._environment, capture_output=True).returncode:
            apart = []
        self.has_own_disks = bool(apart)
        self._start_nodes([*apart, sys.executable, "-c", _NODE, f"127.0.0.1:{self._port}"], 2)

    def submit(self, *command):
        job = [RAY, "job", "submit", f"--address=http://127.0.0.1:{self._dashboard}"]
        job += ["--working-dir", ".", "--", "python", *map(str, command)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(job, cwd=PROJECT, env=self._environment, timeout=900, **output)

    def processes(self, node, title=""):
        """Those of a node's processes whose command line has this text."""
        from ray._private.services import psutil

        found = []
        if self.nodes[node].poll() is None:
            for process in self._process_tree(self.nodes[node].pid).processes:
                with suppress(psutil.NoSuchProcess):
                    found += [process] if title in " ".join(process.cmdline()) else []
        return found

    def kill(self, node, title=""):
        """Says how many processes that were."""
        from ray._private.services import psutil

        processes = self.processes(node, title)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return len(processes)

    def stop(self):
        for number, node in enumerate(self.nodes):
            self.kill(number)
            node.wait()

    def _start_nodes(self, command, count):
        logs = [self._home / f"node-{len(self.nodes) + n}.log" for n in range(count)]
        for log in logs:
            with log.open("w") as output:
                self.nodes.append(
                    subprocess.Popen(
                        command, cwd=self._home, env=self._environment, stdout=output, stderr=output
                    )
                )
        deadline = time.monotonic() + 180
        for log, node in zip(logs, self.nodes[-count:], strict=True):
            while "Ray runtime started" not in log.read_text():
                assert node.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)


def _free_ports(count):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@pytest.fixture(scope="module")
def cluster(s3, process_tree):
    from decocdr_ray.distributed.private import short_lived_folder

    with short_lived_folder() as home:
        cluster = Cluster(home, s3.variables, process_tree)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()
