"""Two real gloo workers, without Ray."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from decocdr_ray import Settings
from decocdr_ray.cloud.provider import Provider, open_recaller
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.shards import write_shards_in_process
from decocdr_ray.layout import RunFolder
from decocdr_ray.protocol import RecallRequest
from decocdr_ray.storage import Location

WORKER = """
import numpy, os, socket, sys, torch
from decocdr_ray import Settings
from decocdr_ray.cloud.training.first_step import train_first_step
from decocdr_ray.cloud.training.second_step import train_second_step
from decocdr_ray.cloud.training.towers import TowerTrainer
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

folder, rank, settings = sys.argv[1], int(sys.argv[2]), Settings.model_validate_json(sys.argv[3])
os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
own = TowerTrainer.item_vectors
TowerTrainer.item_vectors = lambda t: numpy.save(f"{folder}/vectors-{rank}", own(t)) or own(t)
for step in (train_first_step, train_second_step):
    step(RunFolder(Location.of(folder)).cloud, settings, 0, lambda done: None)
    torch.distributed.barrier()
"""


@pytest.fixture
def train_with_two(tmp_path):
    def train(logs: Logs, settings: Settings):
        run = RunFolder(Location.of(tmp_path / "run"))
        write_shards_in_process(logs, run)
        workers = [
            subprocess.Popen(
                [sys.executable, "-c", WORKER, run.root.path, rank, settings.model_dump_json()]
            )
            for rank in "01"
        ]
        try:
            assert [worker.wait(timeout=180) for worker in workers] == [0, 0]
        finally:
            for worker in workers:
                worker.kill()
        return run

    return train


def test_two_workers_count_what_one_worker_counts(
    train_with_two, synthetic, quick_settings, fitted_run
):
    logs = Logs((str(synthetic.events),), (str(synthetic.items),), (), synthetic.target)
    run = train_with_two(logs, quick_settings(device={"meta_steps": 2}))
    two, one = (open_recaller(r.cloud).model.pool for r in (run, fitted_run))
    assert np.array_equal(two.packed, one.packed)
    assert np.array_equal(two.vectors, np.load(f"{run.root.path}/vectors-1.npy"))
    np.testing.assert_allclose(two.statistics, one.statistics, atol=1e-4)
    complete = one.affinities[:, -1] == 0  # no worker had to leave a neighbour out
    assert one.affinities[complete].any()
    np.testing.assert_allclose(two.affinities[complete], one.affinities[complete], atol=1e-3)


def test_a_worker_without_users_does_not_hang(train_with_two, quick_settings, tmp_path):
    items = pl.DataFrame({"item_id": list("abcdefgh"), "domain": "t", "title": "a red hat"})
    items.write_csv(tmp_path / "items.csv")
    items.drop("title").head(6).with_columns(user_id=pl.lit("u")).write_csv(tmp_path / "events.csv")
    logs = Logs((str(tmp_path / "events.csv"),), (str(tmp_path / "items.csv"),), (), "t")
    run = train_with_two(logs, quick_settings(device={"meta_steps": 2}))
    (slate,) = Provider.open(run.cloud).slates([RecallRequest("u")])
    assert {item.item_id for item in slate.items} == {"g", "h"}
