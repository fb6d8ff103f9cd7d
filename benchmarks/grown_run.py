"""A large run for timing the endpoint, made cheaply: a small fitted model whose pool is grown.

Every item and user is copied many times. A copy's vector is jittered and its appeal lowered, and
neighbours and events point to random copies, so that reads are spread over the whole pool. Its
lists mean nothing. Its sizes, its index and the work of a recall are those of a real run.
"""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl

from decocdr_ray.backend import InProcess
from decocdr_ray.cloud.index import build_index
from decocdr_ray.cloud.log import read_events
from decocdr_ray.cloud.model import Model
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.retrieval import TOWER_SHARE, item_keys
from decocdr_ray.cloud.versions import publish
from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.schema import shard_of
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.layout import SHARDS, CloudFolder, RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.models.towers import SHARPNESS
from decocdr_ray.progress import silent
from decocdr_ray.serving.tokens import create_signing_key
from decocdr_ray.storage import Location

SMALL_USERS, SMALL_ITEMS = 2000, 5000
JITTER = 0.5  # the length of the noise on a unit vector
QUICK = {
    "ranking": {"cuts": 3, "episodes": 1500, "steps": 100},
    "device": {"meta_steps": 5},
    "feedback": {"rounds": 0, "steps": 40},
}


def user_queries_of(provider: Provider, user_ids: list[str]) -> np.ndarray:
    """What the product asks its index for these users, caught on the way there."""
    queries, model = [], provider.recaller.model

    class Listening:
        def search(self, asked: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
            queries.append(asked)
            return model.retriever.index.search(asked, k)

    retriever = dataclasses.replace(model.retriever, index=Listening())
    recaller = type(provider.recaller)(dataclasses.replace(model, retriever=retriever), "v0")
    for start in range(0, len(user_ids), 64):
        recaller.recall(provider.users, user_ids[start : start + 64], 1)
    return np.concatenate(queries)


def grow_run(out: Path, scratch: Path, *, items: int, users: int) -> None:
    logs = write_synthetic_logs(scratch, users=SMALL_USERS, items=SMALL_ITEMS, seed=7)
    files = ((str(file),) for file in (logs.events, logs.items, logs.profiles))
    small = RunFolder(Location.of(scratch / "small"))
    run_loop(InProcess(), Logs(*files, logs.target), small, Settings(**QUICK), 0, silent)
    provider, cloud = Provider.open(small.cloud), RunFolder(Location.of(out)).cloud
    rng, copies = np.random.default_rng(0), max(1, items // SMALL_ITEMS)

    catalogue = _copied(small.cloud.items.read_table(), "item_id", copies)
    queries = user_queries_of(provider, [f"user-{number}" for number in range(256)])
    model = _grown(provider.recaller.model, catalogue["item_id"], queries, rng)
    publish(cloud, model.to_files())
    cloud.items.write_table(catalogue)
    _write_users(small.cloud, cloud, max(1, users // SMALL_USERS), copies, rng)
    create_signing_key(cloud)


def _copied(table: pl.DataFrame, key: str, copies: int) -> pl.DataFrame:
    return pl.concat(table.with_columns(pl.col(key) + f"-{copy}") for copy in range(copies))


def _grown(
    model: Model, item_ids: pl.Series, queries: np.ndarray, rng: np.random.Generator
) -> Model:
    size, copies = len(model.pool), len(item_ids) // len(model.pool)
    arrays = {name: np.concatenate([own] * copies) for name, own in model.pool.arrays().items()}
    for name in ("neighbours", "lookalikes"):
        rows = arrays[name]
        rows += (rows >= 0) * size * rng.integers(copies, size=rows.shape, dtype=rows.dtype)
    vectors = arrays["vectors"]
    vectors += JITTER / vectors.shape[1] ** 0.5 * rng.standard_normal(vectors.shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    appeal = np.tile(model.retriever.index.reconstruct_n(0, size)[:, -1], copies)
    appeal -= np.log1p(rng.integers(copies, size=len(appeal))).astype(np.float32) * 0.8 / SHARPNESS
    keys = item_keys(vectors, SHARPNESS * (appeal - appeal.mean()))
    retriever = dataclasses.replace(
        model.retriever,
        index=build_index(keys, queries, int(model.description.candidates * TOWER_SHARE)),
        by_appeal=np.argsort(-appeal).astype(np.int32),
    )
    pool = model.pool.with_arrays(arrays)
    return dataclasses.replace(model, item_ids=item_ids, pool=pool, retriever=retriever)


def _write_users(
    small: CloudFolder, cloud: CloudFolder, copies: int, item_copies: int, rng: np.random.Generator
) -> None:
    cloud.profiles.write_table(_copied(small.profiles.read_table(), "user_id", copies))
    events = _copied(read_events(small, range(SHARDS)), "user_id", copies)
    copy = pl.Series(rng.integers(item_copies, size=events.height)).cast(pl.String)
    events = events.with_columns(pl.col("item_id") + "-" + copy)
    shards = shard_of(events["user_id"])
    for shard in range(SHARDS):
        cloud.events(shard).write_table(events.filter(shards == shard))
