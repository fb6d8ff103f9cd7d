"""Ranking metrics, averaged over every user of the truth. A user without a list scores zero."""

import numpy as np
import polars as pl

_PAIR = ["user_id", "item_id"]


def per_user_metrics(
    lists: pl.DataFrame, truth: pl.DataFrame, unseen: pl.DataFrame | None = None, at: int = 10
) -> pl.DataFrame:
    """`user_id, recall, ndcg`, and `auc` if `unseen` (`user_id, items`) gives each user's pool.

    `lists` has `user_id, item_id, rank`. For AUC, all items outside a list tie below it.
    """
    rank, hits, wanted = pl.col("rank"), pl.col("hits"), pl.col("wanted")
    ideal = np.concatenate([[1.0], np.cumsum(1 / np.log2(np.arange(2, at + 2)))])
    users = (
        truth.select(_PAIR)
        .unique()
        .join(lists, on=_PAIR, how="left")
        .group_by("user_id")
        .agg(
            wanted=pl.len().cast(pl.Int64),
            hits=rank.count().cast(pl.Int64),
            ranks=rank.sum(),
            top=(rank <= at).sum(),
            gain=(1 / (rank.filter(rank <= at) + 1).log(2)).sum(),
        )
        .sort("user_id")
    )
    metrics = {
        "recall": pl.col("top") / wanted,
        "ndcg": pl.col("gain") / pl.Series(ideal[users["wanted"].clip(0, at).to_numpy()]),
    }
    if unseen is not None:
        lengths = lists.group_by("user_id").agg(listed=pl.len().cast(pl.Int64))
        users = users.join(lengths, on="user_id", how="left", maintain_order="left").fill_null(0)
        users = users.join(unseen, on="user_id", how="left", maintain_order="left")
        negatives, listed_negatives = pl.col("items") - wanted, pl.col("listed") - hits
        above_hits = pl.col("ranks") - hits * (hits + 1) / 2
        above_misses = (wanted - hits) * (listed_negatives + negatives) / 2
        metrics["auc"] = 1 - (above_hits + above_misses) / (wanted * negatives)
    return users.select("user_id", **metrics)
