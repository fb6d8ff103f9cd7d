import os
import signal
import time
from collections import Counter

import pytest
import ray.train
from ray.util import placement_group, remove_placement_group

from decocdr_ray import DecocdrError
from decocdr_ray.config import ClusterSettings
from decocdr_ray.data.logs import Logs
from decocdr_ray.distributed import resources
from decocdr_ray.distributed.backend import OnRay
from decocdr_ray.distributed.resources import cluster_cpus, largest_share
from decocdr_ray.distributed.sharding import shard_logs
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

DEADLINE_SECONDS = 240


@pytest.mark.parametrize(
    ("workers", "free", "share"),
    [(2, [2], 1), (8, [3, 4], 0.5), (5, [2, 2], 0.5), (1, [0.6, 0.6], 0.5), (16, [2], 0.1)],
)
def test_every_worker_fits_on_some_node(workers, free, share):
    assert largest_share(workers, free) == share


def test_a_full_cluster_says_what_is_needed():
    with pytest.raises(DecocdrError, match="has 0 free"):
        largest_share(1, [0, 0])


@pytest.mark.parametrize(
    ("workers", "free", "shares"),
    [(2, 2, [1, 1]), (5, 2, [0.25] * 5), (17, 2, [0.125] * 16 + [0]), (2, 1.5, [0, 0])],
)
def test_gpus_are_shared_evenly_and_left_alone_if_in_use(workers, free, shares, monkeypatch):
    monkeypatch.setattr(resources, "total_resources_per_node", lambda: {"a": {"GPU": 2}, "b": {}})
    monkeypatch.setattr(resources, "available_resources_per_node", lambda: {"a": {"GPU": free}})
    monkeypatch.setattr(resources, "_torch_finds_gpus", lambda: True)
    monkeypatch.setattr(resources, "_RELEASE_SECONDS", 0)
    assert resources.gpu_shares(workers, required=False) == shares


def test_a_required_gpu_is_awaited_only_from_an_autoscaler(ray_cluster, monkeypatch):
    monkeypatch.setattr(resources, "available_resources_per_node", dict)
    with pytest.raises(DecocdrError, match="no free GPU"):
        resources.gpu_shares(2, required=True)
    monkeypatch.setattr(resources, "autoscales", lambda: True)
    assert resources.gpu_shares(2, required=True) == [0.5, 0.5]


@pytest.fixture
def leave_free(ray_cluster):
    """Takes all but so many of a real Ray's CPUs, and turns a hang into a failure."""
    groups = []

    def leave(cpus):
        whole, part = divmod(max(cluster_cpus() - cpus, 0), 1)
        if bundles := [{"CPU": amount} for amount in (whole, part) if amount]:
            groups.append(placement_group(bundles))
            assert groups[-1].wait(DEADLINE_SECONDS)
            # Free CPUs are reported a moment later.
            while ray.available_resources().get("CPU", 0) > cpus:
                time.sleep(0.05)

    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it hangs"))
    signal.alarm(DEADLINE_SECONDS)
    yield leave
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)
    for group in groups:
        remove_placement_group(group)


@pytest.fixture
def shard(synthetic, tmp_path):
    logs = Logs([str(synthetic.events)], [], [], synthetic.target)
    return lambda: shard_logs(logs, RunFolder(Location.of(tmp_path / "run")))


@pytest.fixture
def two_workers(tmp_path):
    return OnRay(RunFolder(Location.of(tmp_path / "run")), ClusterSettings(workers=2))


def test_training_workers_that_take_every_free_cpu_run(leave_free, two_workers, tmp_path):
    """With a whole CPU each, the second worker would be awaited forever."""

    def training(progress):
        rank = ray.train.get_context().get_world_rank()
        (tmp_path / f"rank-{rank}").write_text(str(ray.available_resources().get("CPU", 0)))

    leave_free(1)
    two_workers.train(training, lambda done: None)
    assert [float(file.read_text()) for file in tmp_path.glob("rank-*")] == [0, 0]


def test_sharding_runs_on_half_a_cpu(leave_free, shard):
    leave_free(0.5)
    assert shard().users == 600


def test_with_no_cpu_free_both_say_what_they_need(leave_free, shard, two_workers, monkeypatch):
    monkeypatch.setattr(resources, "_RELEASE_SECONDS", 0)
    leave_free(0)
    with pytest.raises(DecocdrError, match=r"1 worker needs at least 0\.1 CPU.* has 0 free"):
        shard()
    with pytest.raises(DecocdrError, match=r"2 workers need at least 0\.2 CPU"):
        two_workers.train(print, print)


def test_workers_stay_for_every_stage_and_leave_at_once_on_bad_input(
    leave_free, two_workers, tmp_path
):
    def note(progress):
        with (tmp_path / "pids").open("a") as file:
            print(os.getpid(), file=file)

    def refuse(progress):
        if ray.train.get_context().get_world_rank():
            note(progress)
            raise DecocdrError("bad input")
        time.sleep(2 * DEADLINE_SECONDS)

    with two_workers:
        two_workers.train(note, print)
        two_workers.train(note, print)
        with pytest.raises(DecocdrError, match=r"^bad input$"):
            two_workers.train(refuse, print)
    assert sorted(Counter((tmp_path / "pids").read_text().split()).values()) == [2, 3]
    while ray.available_resources().get("CPU", 0) < cluster_cpus():
        time.sleep(0.05)
