"""The paper's use of aligned vectors (Section 3), and the control to compare it with."""

import numpy as np
import polars as pl
from scipy import sparse

from decocdr_ray.alignment.timeline import numbered
from decocdr_ray.alignment.vectors import Vectors


def cross_recall(
    known: pl.DataFrame, theirs: Vectors, wanted: pl.DataFrame, ours: Vectors, top: int
) -> float:
    """The mean over users of the share of their `wanted` items that are among the `top` closest,
    by cosine, to the mean vector of their `known` items. Both have `user_id` and `item_id`."""
    known, wanted = (rows.select("user_id", "item_id").unique() for rows in (known, wanted))
    known = known.join(wanted, on="user_id", how="semi")
    user_ids, user = numbered(known["user_id"])
    used = (np.ones(len(user)), (user, theirs.rows_of(known["item_id"])))
    tastes = sparse.csr_array(used, (len(user_ids), len(theirs.values))) @ theirs.values
    cosines = tastes @ (ours.values / np.linalg.norm(ours.values, axis=1, keepdims=True)).T
    best = np.argsort(-cosines, axis=1)[:, :top]
    listed = pl.DataFrame(
        {
            "user_id": user_ids.gather(np.repeat(np.arange(len(best)), best.shape[1])),
            "item_id": ours.item_ids.gather(best.ravel()),
        }
    ).with_columns(hit=1.0)
    wanted = wanted.join(known, on="user_id", how="semi")
    hits = wanted.join(listed, on=["user_id", "item_id"], how="left").fill_null(0)
    return hits.group_by("user_id").agg(pl.mean("hit")).select(pl.mean("hit")).item()


def random_anchors(pairs: pl.DataFrame, anchor: Vectors, seed: int) -> pl.DataFrame:
    """The same followers and weights, with each anchor replaced by a random item."""
    _, number = numbered(pairs["anchor_item_id"])
    drawn = np.random.default_rng(seed).permutation(len(anchor.item_ids))[number]
    return pairs.with_columns(anchor_item_id=anchor.item_ids.gather(drawn))
