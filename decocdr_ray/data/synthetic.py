"""Generated logs for demos, tests and benchmarks.

Every user has a favourite topic and a home area, and both drive what they pick in every domain.
So a user's local logs predict their target items, by titles, categories and places.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from decocdr_ray.errors import DecocdrError

TARGET = "shop"
LOCAL_DOMAINS = ("news", "places")
SLICES = ("cold", "sparse", "warm")

_TOPICS = {
    "cooking": "pasta skillet spice baking recipe grill",
    "cycling": "bicycle saddle helmet gravel pedal sprint",
    "garden": "seed trowel rose compost orchard bloom",
    "music": "guitar vinyl jazz chord drum concert",
    "games": "chess puzzle dice console arcade quest",
    "travel": "atlas luggage ferry passport island trail",
    "art": "canvas sketch easel gallery ink mural",
    "pets": "puppy leash kitten aquarium collar parrot",
}
_PLAIN_WORDS = "classic new little daily modern great simple bright weekend essential"

_START = 1_700_000_000
_SPAN = 180 * 86_400
_CUT = _START + int(0.75 * _SPAN)
_MEAN_EVENTS_PER_DOMAIN = 16
# How often a pick follows the user's topic, and how often their area.
_LOYALTY = 0.8


@dataclass(frozen=True)
class SyntheticLogs:
    events: Path
    items: Path
    profiles: Path
    users: Path
    """The users who have a row in `truth`."""
    truth: Path
    """`user_id,item_id,slice`: target items first used after the cut."""
    target: str


@dataclass(frozen=True)
class _Tastes:
    """A topic and an area for each user or each item, both below `kinds`."""

    topic: np.ndarray
    area: np.ndarray
    kinds: int


def write_synthetic_logs(folder: Path, *, users: int, items: int, seed: int = 0) -> SyntheticLogs:
    """Write logs of three domains with `items` items each, cut at one moment.

    A third of the users keep no target events (cold), a third their last two (sparse) and a
    third all of them (warm).
    """
    if users < 1 or items < 1:
        raise DecocdrError("synthetic logs need at least one user and one item")
    rng = np.random.default_rng(seed)
    # A small catalogue gets fewer topics and areas, so that each pair of them has several items.
    kinds = int(np.clip(np.sqrt(items / 8), 1, len(_TOPICS)))
    people = _Tastes(rng.integers(kinds, size=users), rng.integers(kinds, size=users), kinds)

    catalogues, logs = [], []
    for domain in (TARGET, *LOCAL_DOMAINS):
        cell = rng.permutation(items) % kinds**2
        goods = _Tastes(cell // kinds, cell % kinds, kinds)
        catalogues.append(_catalogue(domain, goods, rng))
        logs.append(_events(domain, people, goods, rng))
    events, truth = _cut_in_time(pl.concat(logs))

    written = SyntheticLogs(
        events=folder / "synthetic-events.csv",
        items=folder / "synthetic-items.csv",
        profiles=folder / "synthetic-profiles.csv",
        users=folder / "synthetic-users.csv",
        truth=folder / "synthetic-truth.csv",
        target=TARGET,
    )
    folder.mkdir(parents=True, exist_ok=True)
    events.write_csv(written.events)
    pl.concat(catalogues).write_csv(written.items)
    _profiles(people, rng).write_csv(written.profiles)
    truth.select("user_id").unique(maintain_order=True).write_csv(written.users)
    truth.write_csv(written.truth)
    return written


def _catalogue(domain: str, goods: _Tastes, rng: np.random.Generator) -> pl.DataFrame:
    count = len(goods.topic)
    topic_words = pl.Series(" ".join(_TOPICS.values()).split())
    per_topic = len(topic_words) // len(_TOPICS)
    plain_words = pl.Series(_PLAIN_WORDS.split())
    words = [plain_words.gather(rng.integers(len(plain_words), size=count))] + [
        topic_words.gather(goods.topic * per_topic + rng.integers(per_topic, size=count))
        for _ in range(3)
    ]
    # Areas lie on a ring some kilometres apart, and each is about a kilometre wide.
    angle = 2 * np.pi * goods.area / goods.kinds
    return pl.select(
        item_id=_ids(f"{domain}-", pl.int_range(count)),
        domain=pl.lit(domain),
        title=pl.concat_str(words, separator=" "),
        category=pl.Series(list(_TOPICS)).gather(_mostly(goods.topic, 0.9, goods.kinds, rng)),
        price=rng.lognormal(2.5 + 0.1 * goods.topic, 0.5).round(2),
        lat=rng.normal(48.0 + 0.08 * np.sin(angle), 0.005).round(6),
        lon=rng.normal(11.0 + 0.12 * np.cos(angle), 0.007).round(6),
    )


def _events(domain: str, people: _Tastes, goods: _Tastes, rng: np.random.Generator) -> pl.DataFrame:
    kinds = people.kinds
    activity = rng.gamma(4, (_MEAN_EVENTS_PER_DOMAIN - 2) / 4, size=len(people.topic))
    user = np.repeat(np.arange(len(activity)), 2 + rng.poisson(activity))
    topic = _mostly(people.topic[user], _LOYALTY, kinds, rng)
    area = _mostly(people.area[user], _LOYALTY, kinds, rng)
    item = _pick_by_popularity(topic * kinds + area, goods.topic * kinds + goods.area, rng)
    return pl.select(
        user=user,
        item_id=_ids(f"{domain}-", pl.lit(item)),
        domain=pl.lit(domain),
        timestamp=rng.integers(_START, _START + _SPAN, size=len(user)),
    )


def _pick_by_popularity(
    wanted_cell: np.ndarray, item_cell: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One item from each wanted cell, by a Zipf-like popularity."""
    weight = (1.0 + rng.permutation(len(item_cell))) ** -0.8
    by_cell = np.argsort(item_cell, kind="stable")
    cumulative = np.concatenate([[0.0], np.cumsum(weight[by_cell])])
    bounds = cumulative[np.concatenate([[0], np.cumsum(np.bincount(item_cell))])]
    draw = rng.uniform(bounds[wanted_cell], bounds[wanted_cell + 1])
    return by_cell[np.searchsorted(cumulative[1:-1], draw, side="right")]


def _cut_in_time(log: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events that a model may see, and the truth."""
    log = log.sort("timestamp", maintain_order=True).with_columns(
        user_id=_ids("user-", pl.col("user")),
        slice=pl.lit(pl.Series(SLICES)).gather(pl.col("user") % len(SLICES)),
    )
    is_target, is_past = pl.col("domain") == TARGET, pl.col("timestamp") < _CUT
    later_target_events = is_target.cum_sum(reverse=True).over("user") - 1
    events = log.filter(is_past).filter(
        ~is_target
        | (pl.col("slice") == "warm")
        | ((pl.col("slice") == "sparse") & (later_target_events < 2))
    )
    truth = log.filter(is_target).unique(["user", "item_id"], keep="first").filter(~is_past)
    return (
        events.select("user_id", "item_id", "domain", "timestamp"),
        truth.sort("user", "item_id").select("user_id", "item_id", "slice"),
    )


def _profiles(people: _Tastes, rng: np.random.Generator) -> pl.DataFrame:
    # A weak hint of the topic, so that it leaves something for the local logs to add.
    hint = _mostly(people.topic, 0.3, people.kinds, rng)
    return pl.select(
        user_id=_ids("user-", pl.int_range(len(hint))), segment=_ids("segment-", pl.lit(hint))
    )


def _mostly(values: np.ndarray, share: float, kinds: int, rng: np.random.Generator) -> np.ndarray:
    """`values` with all but `share` of them redrawn at random."""
    count = len(values)
    return np.where(rng.random(count) < share, values, rng.integers(kinds, size=count))


def _ids(prefix: str, numbers: pl.Expr) -> pl.Expr:
    return pl.lit(prefix) + numbers.cast(pl.String)
