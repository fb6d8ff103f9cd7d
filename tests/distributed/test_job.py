"""The pipeline as a job on a running cluster, with two training workers."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from decocdr_ray import Run
from decocdr_ray.evaluation.metrics import per_user_metrics

PROJECT = Path(__file__).parents[2]
RAY = str(Path(sys.executable).with_name("ray"))


@pytest.fixture(scope="module")
def submit(process_tree):
    from decocdr_ray.distributed.private import short_lived_folder

    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        port, dashboard = first.getsockname()[1], second.getsockname()[1]
    with short_lived_folder() as home:
        # Ray asks no cloud's metadata address where it is if it finds this file.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "PATH": f"{Path(RAY).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "RAY_worker_niceness": "0",
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        }
        start = [RAY, "start", "--head", "--block", "--num-cpus=2", f"--port={port}"]
        start += [f"--dashboard-port={dashboard}", "--dashboard-agent-listen-port=0"]
        log = home / "head.log"
        with log.open("w") as output:
            head = subprocess.Popen(
                start, env=environment | {"PYTHONUNBUFFERED": "1"}, stdout=output, stderr=output
            )

        def submit(*command):
            job = [RAY, "job", "submit", f"--address=http://127.0.0.1:{dashboard}"]
            job += ["--working-dir", ".", "--", "python", *map(str, command)]
            return subprocess.run(
                job, cwd=PROJECT, env=environment, capture_output=True, text=True, timeout=420
            )

        try:
            deadline = time.monotonic() + 120
            while "Ray runtime started" not in log.read_text():
                assert head.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            yield submit
        finally:
            processes = process_tree(head.pid).processes if head.poll() is None else []
            for process in processes:
                if process.is_running():
                    process.kill()
            head.wait()


def test_a_job_trains_with_two_workers_as_well_as_one_does(
    submit, synthetic, fit_arguments, fitted_run, tmp_path
):
    arguments = fit_arguments(cluster={"workers": 2}, feedback={"rounds": 1})
    job = submit("jobs/fit.py", *arguments, "--out", tmp_path / "run")
    assert job.returncode == 0, job.stdout + job.stderr
    assert "600 reports" in job.stdout
    assert "worker group of size 2" in (tmp_path / "run" / "fit.log").read_text()

    job = submit(
        "jobs/recommend.py",
        tmp_path / "run",
        "--users",
        synthetic.users,
        "--out",
        tmp_path / "lists.csv",
    )
    assert job.returncode == 0, job.stdout + job.stderr
    truth = pl.read_csv(synthetic.truth, infer_schema=False)
    lists, users = pl.read_csv(tmp_path / "lists.csv"), pl.read_csv(synthetic.users)["user_id"]
    assert lists.drop("score").equals(Run(tmp_path / "run").recommend(users).drop("score"))
    one_worker = Run(fitted_run.root.path).recommend(users)
    two, one = (per_user_metrics(rows, truth)["ndcg"].mean() for rows in (lists, one_worker))
    assert two > 0.85 * one


def test_a_job_refuses_to_write_where_the_result_would_be_lost(submit, synthetic):
    job = submit("jobs/fit.py", "--events", synthetic.events, "--target", "shop", "--out", "run")
    assert job.returncode != 0
    assert "use an absolute path" in job.stdout
