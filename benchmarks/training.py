"""MetaRM's towers beside stock PyTorch recipes and implicit's ALS. Prints Markdown.

    python benchmarks/training.py FOLDER [--workers 2] [--tune-on SMALLER_FOLDER] [--torchrec]

FOLDER is from scale.py. Every method gets the same cores: one process each, joined by Gloo on
loopback, or as many threads for ALS. Ray isn't started. An example is one predicted item. The
stock recipes train the same towers on the same batches, at their best size. ALS is tuned on
the held-out items themselves, which favours it. --torchrec needs an environment of its own, with
this package, torchrec 1.8 and fbgemm-gpu-cpu 1.8, and times that peer instead of ALS.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import faiss
import numpy as np
import polars as pl
import stock_training as stock
import torch
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits
from torch import distributed

from decocdr_ray.cloud.log import Clock, Histories, TargetLog, read_events
from decocdr_ray.cloud.retrieval import item_keys, user_queries
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.batches import BatchSampler
from decocdr_ray.cloud.training.first_step import encode_items
from decocdr_ray.cloud.training.towers import TowerTrainer
from decocdr_ray.config import Settings
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.ragged import padded_places
from decocdr_ray.storage import Location

SETTINGS = Settings()
JUDGED_USERS = 1000
ALS_GRID = {"factors": (64, 128), "alpha": (10, 100), "regularization": (1, 100)}
RECIPES = {  # with the batch sizes to try, and the steps to time
    "DDP with dense Adam": (stock.dense_adam, (1024,), 6),
    "DDP with SparseAdam and in-batch softmax": (stock.sparse_adam, (128, 256, 512, 1024), 40),
}
TORCHREC = {"TorchRec": (stock.torchrec_fused, (512, 1024, 2048), 40)}


class Log:
    """Some shards of the target's events, and Recall@100 for some of their users."""

    def __init__(self, folder: Path, shards: range) -> None:
        cloud = RunFolder(Location.of(folder / "run")).cloud
        self.items = cloud.items.read_table()
        events = read_events(cloud, shards)
        clock = Clock("time", events["time"].min(), events["time"].max())
        log = TargetLog.of(events, self.items["item_id"], clock)
        self.histories: Histories = log.histories()
        self.users_of_item = team.total(
            np.bincount(self.histories.entries.items, minlength=self.items.height)
        )
        truth = (
            pl.read_parquet(folder / "truth.parquet")
            .join(read_events(cloud, [0]).select("user_id").unique(), on="user_id")
            .join(log.user_ids.to_frame().with_row_index("user"), on="user_id")
            .join(self.items.select("item_id").with_row_index("item"), on="item_id")
        )
        self.truth = truth.group_by("user").agg("item").sort("user").head(JUDGED_USERS)
        self.judged = self.truth["user"].to_numpy().astype(int)

    def recall(self, queries: np.ndarray, keys: np.ndarray) -> float:
        depth = 100 + int(self.histories.lengths[self.judged].max())
        _, found = faiss.knn(queries, keys, depth, faiss.METRIC_INNER_PRODUCT)
        recalls = [
            np.isin(wanted, rows[~np.isin(rows, self.histories[user].items)][:100]).mean()
            for rows, (user, wanted) in zip(found, self.truth.iter_rows(), strict=True)
        ]
        return float(np.mean(recalls))


def als(log: Log, threads: int, **options: float) -> tuple[float, float]:
    """The recall after implicit's 15 iterations, and the seconds until within 1% of it."""
    histories = log.histories
    matrix = sparse.csr_matrix(
        (histories.entries.counts, histories.entries.items, histories.offsets),
        (len(histories.lengths), log.items.height),
    )
    model = AlternatingLeastSquares(num_threads=threads, random_state=0, **options)
    curve, spent = [], 0.0

    def note(iteration: int, seconds: float, _: object) -> None:
        nonlocal spent
        spent += seconds
        if iteration % 2 == 0:
            curve.append((log.recall(model.user_factors[log.judged], model.item_factors), spent))

    model.fit(matrix, show_progress=False, callback=note)
    last = curve[-1][0]
    return last, next(seconds for recall, seconds in curve if recall >= 0.99 * last)


def stages_of(steps: int) -> Iterator[int]:
    """Recall is measured after each: often at first."""
    yield (done := 0)  # the start alone
    while done < steps:
        yield (more := min(max(done, 25), steps - done))
        done += more


def our_recall(log: Log, towers: TowerTrainer) -> float:
    """Of the towers and popularity alone, as the index holds them: no subnetwork A."""
    vectors, offsets = towers.item_vectors(), log.histories.offsets
    places, real = padded_places(offsets[log.judged], offsets[log.judged + 1], 200)
    summed = torch.from_numpy(
        (vectors[log.histories.entries.items[places]] * real[..., None]).sum(1)
    )
    with torch.no_grad():
        taste = towers.users(summed, torch.from_numpy(real.sum(1)), torch.zeros(len(real), 1))
    keys = item_keys(vectors, np.log(log.users_of_item + 0.1))
    return log.recall(user_queries(taste.numpy()), keys)


def work(
    rank: int, workers: int, meeting: str, folder: Path, goal: tuple | None, recipes: dict
) -> None:
    use_one_thread()
    distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=workers)
    say: Callable[..., None] = print if rank == 0 else lambda *_, **__: None
    torch.manual_seed(0)
    rng, log = np.random.default_rng(rank), Log(folder, team.own_shards())
    torch.optim.Adam([torch.zeros(1)])  # the first one imports for seconds

    started = time.perf_counter()
    space = FeatureSpace.fit(log.items, "item_id", SETTINGS.features)
    packed, profiles = encode_items(space, log.items), torch.zeros(len(log.histories.lengths), 1)
    towers = TowerTrainer(space.views, packed, stock.NO_PROFILE, SETTINGS.retrieval.dims, profiles)
    spent, reached = [time.perf_counter() - started], None
    steps = towers.plan(int(log.users_of_item.sum()), SETTINGS.retrieval.epochs)
    for more in stages_of(steps):
        distributed.barrier()
        started = time.perf_counter()
        towers.train(log.histories, log.users_of_item, more, rng)
        spent.append(time.perf_counter() - started)
        if rank == 0 and goal and reached is None and our_recall(log, towers) >= goal[0]:
            reached = sum(spent)
    sampler = BatchSampler(log.histories, log.users_of_item, rng)
    per_step = np.mean([int(sampler.draw(towers.batch).wanted.sum()) for _ in range(20)])
    ours = team.total([per_step])[0] * steps / sum(spent[2:])
    if rank == 0 and goal:
        verdict = f"{reached:.1f} s, {reached / goal[1]:.2f} of ALS's" if reached else "never"
        print(f"| the towers reach that, encoding and their start included | {verdict} |")
        print(
            f"| the towers' Recall@100 after {sum(spent):.0f} s | {our_recall(log, towers):.4f} |"
        )
    say(f"| the towers, examples a second | {ours:,.0f} |", flush=True)
    shape = len(packed), towers.users.history.in_features
    del towers
    for name, (make, sizes, count) in recipes.items():
        recipe = make(*shape)
        rate = max(stock.examples_a_second(recipe, sampler, size, count) for size in sizes)
        say(f"| {name} | {rate:,.0f}; ours is {ours / rate:.1f} times that |", flush=True)
        del recipe
    distributed.destroy_process_group()


def tuned_als(folder: Path, tuned_on: Path | None, threads: int) -> tuple[float, float]:
    with threadpool_limits(1, "blas"):
        log = Log(tuned_on or folder, range(SHARDS))
        grid = [dict(zip(ALS_GRID, each, strict=True)) for each in product(*ALS_GRID.values())]
        results = [als(log, threads, **each) for each in grid]
        goal, best = max(zip(results, grid, strict=True), key=lambda pair: pair[0])
        if tuned_on:
            goal = als(Log(folder, range(SHARDS)), threads, **best)
    print(f"| ALS, {best} | Recall@100 {goal[0]:.4f}, within 1% after {goal[1]:.1f} s |")
    return goal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tune-on", type=Path, help="a smaller FOLDER, to choose ALS's settings")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--torchrec", action="store_true")
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    print("| what | figure |\n|---|---|", flush=True)
    goal, recipes = None, TORCHREC
    if not options.torchrec:
        goal, recipes = tuned_als(options.folder, options.tune_on, options.workers), RECIPES
    with tempfile.TemporaryDirectory() as scratch:
        arguments = options.workers, f"{scratch}/meeting", options.folder, goal, recipes
        torch.multiprocessing.spawn(work, arguments, options.workers)


if __name__ == "__main__":
    main()
