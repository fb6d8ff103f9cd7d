"""Mining and alignment on generated logs whose true pairs are known.

    python benchmarks/alignment_planted.py [--seeds N]

Prints Markdown.
"""

import argparse
from collections import defaultdict
from unittest import mock

import numpy as np
import polars as pl
from alignment_table import KEYS, interval, row

from decocdr_ray.alignment import significance
from decocdr_ray.alignment.measuring import cross_recall, random_anchors
from decocdr_ray.alignment.mining import mine_pairs
from decocdr_ray.alignment.planted import PlantedLogs, planted_logs
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import export_timeline
from decocdr_ray.alignment.vectors import train_anchor, train_follower

# Users, items and planted pairs.
SIZES = ((1000, 300, 100), (3000, 600, 150), (3000, 1500, 300), (12_000, 3000, 600))
TEST, PAPER = AlignSettings(), AlignSettings(rule="paper")


def mined(logs: PlantedLogs) -> dict[str, pl.DataFrame]:
    lines = [
        export_timeline(logs.domain(name), TEST.min_visitors, name) for name in ("shop", "news")
    ]
    with mock.patch.object(significance, "excess_by_rhythm", return_value=1):
        uncorrected = mine_pairs(*lines, TEST)
    return {
        "paper's rule": mine_pairs(*lines, PAPER),
        "test without rhythms": uncorrected,
        "test": mine_pairs(*lines, TEST),
    }


def show_pairs(seeds: range) -> None:
    row("users", "items", "planted", "paper's rule", "test without rhythms", "test", "test / paper")
    row(*["---"] * 7)
    for users, items, pairs in SIZES:
        counts = []
        for seed in seeds:
            logs = planted_logs(users=users, items=items, pairs=pairs, seed=seed)
            found = mined(logs).values()
            counts.append([(each.join(logs.pairs, on=KEYS).height, each.height) for each in found])
        means = np.mean(counts, axis=0)
        cells = (f"{true:.0f} at {true / total:.0%}" for true, total in means)
        row(f"{users:,}", f"{items:,}", pairs, *cells, f"{means[-1, 0] / means[0, 0]:.1f}")


def reranked(seed: int) -> dict[str, float]:
    """Cold users' Recall@10, when the 100 most popular items are ordered by cosine."""
    users, items, pairs = SIZES[1]
    logs = planted_logs(users=users, items=items, pairs=pairs, seed=seed)
    shop, news, found = logs.domain("shop"), logs.domain("news"), mined(logs)
    anchor, cold = train_anchor(shop, TEST, seed), logs.truth.filter(slice="cold")
    popular = shop.group_by("item_id").len().sort("len", "item_id", descending=True)["item_id"]
    variants = {
        "test": (found["test"], TEST),
        "test: random anchors": (random_anchors(found["test"], anchor, seed), TEST),
        "paper's rule": (found["paper's rule"], TEST),
        "paper's rule: strongest only": (found["paper's rule"], AlignSettings(anchors="strongest")),
        "all planted pairs": (logs.pairs.rename({"strength": "weight"}), TEST),
    }
    alone = train_anchor(news, TEST, seed + 1)
    followers = {"no adaptation": alone} | {
        name: train_follower(news, links, anchor, settings, seed)
        for name, (links, settings) in variants.items()
    }
    slate = anchor.only(popular.head(100))
    return {"not re-ranked": cross_recall(news, alone, cold, anchor.only(popular.head(10)), 10)} | {
        name: cross_recall(news, vectors, cold, slate, 10) for name, vectors in followers.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    show_pairs(seeds)
    scores = defaultdict(list)
    for seed in seeds:
        for name, recall in reranked(seed).items():
            scores[name].append(100 * recall)
    print()
    row("vectors", "Recall@10, %")
    row("---", "---")
    for name, values in scores.items():
        row(name, interval(np.array(values)))


if __name__ == "__main__":
    main()
