"""Synthetic logs whose structure grows with the catalogue, for the speed benchmarks.

Items fall into niches of about 250, and niches into topics. A title has words of its niche, of its
topic and of chance. Each user has two niches, which drive most of their picks in all four domains.
Popularity is Zipf-like within and between niches.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

TARGET = "shop"
DOMAINS = {TARGET: 0.4, "news": 0.2, "video": 0.2, "books": 0.2}  # shares of the events
_START, _SPAN = 1_700_000_000, 180 * 86_400
_HELD_OUT = 0.1  # comes on top of the events that were asked for
_TOPICS, _WORDS = 40, 30_000


@dataclass(frozen=True)
class Size:
    items: int  # of the target; each other domain has a quarter as many
    users: int
    events: int

    def __str__(self) -> str:
        return f"{self.items:,} items, {self.users:,} users, {self.events:,} events"


SIZES = {
    "small": Size(100_000, 20_000, 1_000_000),
    "full": Size(1_000_000, 200_000, 10_000_000),
}


def write_logs(folder: Path, size: Size, seed: int = 1) -> None:
    """events/ and items/ hold a CSV file per domain; truth.parquet the target's later items.

    Defaults were chosen on seed 0.
    """
    rng = np.random.default_rng(seed)
    niches = max(size.items // 250, _TOPICS)
    liked = _draw((1.0 + np.arange(niches)) ** -0.5, (size.users, 2), rng)
    activity = rng.lognormal(0, 0.8, size.users)
    words = rng.integers(_WORDS, size=(niches + _TOPICS, 6))
    for name in ("events", "items"):
        (folder / name).mkdir(parents=True)
    for domain, share in DOMAINS.items():
        items = size.items if domain == TARGET else size.items // 4
        niche = rng.permutation(items) % niches
        _catalogue(domain, niche, words, rng).write_csv(folder / "items" / f"{domain}.csv")

        kept = int(size.events * share)
        user = _draw(activity, int(kept * (1 + _HELD_OUT)), rng)
        wanted = liked[user, rng.integers(2, size=len(user))]
        stray = rng.random(len(user))
        in_topic = wanted % _TOPICS + _TOPICS * rng.integers(niches // _TOPICS, size=len(user))
        wanted = np.where(stray < 0.15, in_topic, wanted)
        wanted = np.where(stray > 0.85, rng.choice(liked.ravel(), len(user)), wanted)
        events = pl.select(
            user_id=_named("user-", user),
            item_id=_named(f"{domain}-", _pick(wanted, niche, rng)),
            domain=pl.lit(domain),
            timestamp=np.sort(rng.integers(_START, _START + _SPAN, size=len(user))),
        )
        events[:kept].write_csv(folder / "events" / f"{domain}.csv")
        if domain == TARGET:
            pair = ["user_id", "item_id"]
            truth = events[kept:].select(pair).unique().join(events[:kept], on=pair, how="anti")
            truth.sort(pair).write_parquet(folder / "truth.parquet")


def _catalogue(
    domain: str, niche: np.ndarray, words: np.ndarray, rng: np.random.Generator
) -> pl.DataFrame:
    count, topic = len(niche), niche % _TOPICS
    title = [words[niche, rng.integers(6, size=count)] for _ in range(2)]
    title += [words[-1 - topic, rng.integers(6, size=count)]]
    title += [_draw(1 / (10.0 + np.arange(_WORDS)), count, rng) for _ in range(4)]
    return pl.select(
        item_id=_named(f"{domain}-", np.arange(count)),
        domain=pl.lit(domain),
        title=pl.concat_str([_named("w", word) for word in title], separator=" "),
        category=_named("topic-", topic),
    )


def _pick(wanted: np.ndarray, niche: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An item of each wanted niche, with a chance of one over its rank there."""
    sizes = np.bincount(niche)
    rank = ((sizes[wanted] + 1) ** rng.random(len(wanted))).astype(int) - 1
    return np.argsort(niche, kind="stable")[(sizes.cumsum() - sizes)[wanted] + rank]


def _draw(weights: np.ndarray, shape: int | tuple, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(weights), shape, p=weights / weights.sum())


def _named(prefix: str, numbers: np.ndarray) -> pl.Expr:
    return pl.lit(prefix) + pl.lit(numbers).cast(pl.String)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES, default="small")
    options = parser.parse_args()
    write_logs(options.folder, SIZES[options.size])
