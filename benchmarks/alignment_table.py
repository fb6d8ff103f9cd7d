"""Table 1 of Niu et al. on real check-ins, with other ways to get pairs and their controls.

    python benchmarks/alignment_table.py EVENTS [--seeds N]

EVENTS has the Foursquare domains named below. Prints Markdown.
"""

import argparse
from collections import defaultdict
from itertools import combinations

import numpy as np
import polars as pl
from scipy import stats

from decocdr_ray.alignment.measuring import cross_recall, random_anchors
from decocdr_ray.alignment.mining import mine_pairs
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import DAY, Timeline, export_timeline
from decocdr_ray.alignment.vectors import train_anchor, train_follower
from decocdr_ray.api.align_inputs import read_domains

DOMAINS = ("Food", "Outdoors and Recreation", "Shop and Service")
COUPLES = list(combinations(range(len(DOMAINS)), 2))
KEYS = ["anchor_item_id", "follower_item_id"]
DEFAULTS = AlignSettings()
MINED = {
    "paper's rule, full export": AlignSettings(rule="paper", min_visitors=1),
    "test, full export": AlignSettings(min_visitors=1),
    "paper's rule, safe export": AlignSettings(rule="paper"),
    "test, safe export": DEFAULTS,
    "test, safe export, ±3 minutes": AlignSettings(window=180),
}
WITH_IDS = "with user ids"
CONTROLLED = ("paper's rule, full export", "test, full export", WITH_IDS)
WEEKS_SHIFTED = (-4, -3, -2, -1, 1, 2, 3, 4)


def pairs_with_user_ids(anchor: pl.DataFrame, follower: pl.DataFrame) -> pl.DataFrame:
    """One person used both within the window, at least three times over all people."""
    return (
        anchor.join(follower, on="user_id")
        .filter((pl.col("time") - pl.col("time_right")).abs() <= DEFAULTS.window)
        .group_by(anchor_item_id="item_id", follower_item_id="item_id_right")
        .agg(weight=pl.col("time").n_unique(), people=pl.col("user_id").n_unique())
        .filter(pl.col("weight") >= 3)
    )


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def interval(values: np.ndarray) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.2f} ± {half:.2f}"


def mine_all(logs: list[pl.DataFrame]) -> dict[str, list[pl.DataFrame]]:
    known = [pairs_with_user_ids(logs[x], logs[y]) for x, y in COUPLES]
    found = {}
    row("pairs", "1 to 2", "1 to 3", "2 to 3", "also with user ids", "found after a shift")
    row(*["---"] * 6)
    for name, settings in MINED.items():
        lines = [export_timeline(log, settings.min_visitors, name) for log in logs]
        found[name] = [mine_pairs(lines[x], lines[y], settings) for x, y in COUPLES]
        true = sum(a.join(b, on=KEYS).height for a, b in zip(found[name], known, strict=True))
        false = sum(
            mine_pairs(lines[x], shifted(lines[y], weeks), settings).height
            for x, y in COUPLES
            for weeks in WEEKS_SHIFTED
        )
        row(name, *map(len, found[name]), true, f"{false / len(WEEKS_SHIFTED):.1f}")
    row(WITH_IDS, *map(len, known), "", "")
    row("of those, made by 5 people or more", *((k["people"] >= 5).sum() for k in known), "", "")
    return found | {WITH_IDS: known}


def shifted(timeline: Timeline, weeks: int) -> Timeline:
    return Timeline(timeline.item_ids, timeline.item, timeline.time + weeks * 7 * DAY)


def recalls(
    logs: list[pl.DataFrame], found: dict[str, list[pl.DataFrame]], seed: int
) -> dict[tuple[bool, str], list[float]]:
    """Recall@50 in percent, for S-T and T-S of each couple, with plain and with centred vectors."""
    alone = [train_anchor(log, DEFAULTS, 10 * seed + 2 * n) for n, log in enumerate(logs)]
    scores = defaultdict(list)
    for couple, (x, y) in enumerate(COUPLES):
        variants = {"no adaptation": (pl.DataFrame(), DEFAULTS)}
        for name in (*CONTROLLED, "test, safe export"):
            variants[name] = pairs = found[name][couple], DEFAULTS
            if name in CONTROLLED:
                variants[f"{name}: random anchors"] = (
                    random_anchors(pairs[0], alone[x], seed),
                    DEFAULTS,
                )
        strongest = AlignSettings(anchors="strongest")
        variants["test, full export: strongest only"] = (
            found["test, full export"][couple],
            strongest,
        )
        for name, (pairs, settings) in variants.items():
            follower = alone[y]
            if not pairs.is_empty():
                follower = train_follower(logs[y], pairs, alone[x], settings, 10 * seed + 2 * y)
            both = {False: (alone[x], follower), True: (alone[x].centred(), follower.centred())}
            for centred, (ours, theirs) in both.items():
                scores[centred, name] += [
                    100 * cross_recall(logs[y], theirs, logs[x], ours, 50),
                    100 * cross_recall(logs[x], ours, logs[y], theirs, 50),
                ]
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    logs, _ = read_domains(options.events, DOMAINS, None)
    found = mine_all(logs)
    runs = [recalls(logs, found, seed) for seed in range(options.seeds)]
    columns = [f"{s + 1}-{t + 1}" for x, y in COUPLES for s, t in ((x, y), (y, x))]
    for centred in (False, True):
        print()
        row("centred" if centred else "plain cosine", *columns, "mean")
        row(*["---"] * 8)
        for name in (name for kind, name in runs[0] if kind == centred):
            scores = np.array([run[centred, name] for run in runs])
            row(name, *map(interval, scores.T), interval(scores.mean(axis=1)))


if __name__ == "__main__":
    main()
