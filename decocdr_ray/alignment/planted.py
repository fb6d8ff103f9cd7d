"""Generated logs with planted pairs, daily and weekly rhythms, and no attributes.

A user's taste drives their picks in every domain, but only the pairs tell which tastes of two
domains are the same: using an anchor item sometimes leads to its follower within minutes.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from decocdr_ray.alignment.timeline import DAY
from decocdr_ray.data.events import clean_events
from decocdr_ray.data.settings import Reading
from decocdr_ray.data.synthetic import LOCAL_DOMAINS, SLICES, TARGET
from decocdr_ray.errors import DecocdrError

_MONDAY = 1_699_833_600
_WEEKS = 16
_CUT = _MONDAY + 12 * 7 * DAY
_ITEMS_PER_TASTE = 50
_LOYALTY = 0.8
_EVENTS_PER_DOMAIN = 24
_RUSH_HOURS = (8.0, 12.5, 18.0, 21.5)
# Log-uniform. The median, 0.2, is that of the pairs that user ids show in New York check-ins.
_WEAKEST, _STRONGEST = 0.05, 0.8


@dataclass(frozen=True)
class PlantedLogs:
    events: pl.DataFrame
    """`user_id, item_id, domain, timestamp`, before the cut."""
    truth: pl.DataFrame
    """`user_id, item_id, slice`: target items first used after the cut."""
    pairs: pl.DataFrame
    """`anchor_item_id, follower_item_id, follower_domain`, and `strength`: how often it follows."""
    target: str = TARGET

    def domain(self, name: str) -> pl.DataFrame:
        """One domain's events, as the readers would give them."""
        return clean_events(self.events.filter(domain=name), Reading()).rows

    def write(self, folder: Path) -> None:
        """As events.csv, truth.csv, planted.csv, and users.csv for those with a truth."""
        folder.mkdir(parents=True, exist_ok=True)
        users = self.truth.select("user_id").unique(maintain_order=True)
        tables = {"events": self.events, "truth": self.truth, "planted": self.pairs, "users": users}
        for name, table in tables.items():
            table.write_csv(folder / f"{name}.csv")


def planted_logs(*, users: int, items: int, pairs: int, seed: int = 0) -> PlantedLogs:
    """`items` in each of three domains, and `pairs` from the target to each of the other two.

    A third of the users keep no target events (cold), a third their last two (sparse) and a
    third all of them (warm).
    """
    if users < 1 or items < 1 or not 0 <= pairs <= items:
        raise DecocdrError("planted logs need a user, an item, and no more pairs than items")
    rng = np.random.default_rng(seed)
    tastes = max(items // _ITEMS_PER_TASTE, 1)
    taste = rng.integers(tastes, size=users)
    target = _events(taste, tastes, items, rng)
    # Ids are shuffled, so that they don't give away tastes or popularity.
    target_ids = _ids(TARGET, rng.permutation(items))
    logs, planted = [_named(target, TARGET, target_ids)], []
    for domain in LOCAL_DOMAINS:
        ids = _ids(domain, rng.permutation(items))
        anchor = rng.permutation(items)[:pairs]
        same_taste = rng.integers((items - 1 - anchor % tastes) // tastes + 1)
        links = pl.select(
            item=anchor,
            follower=anchor % tastes + tastes * same_taste,
            strength=_WEAKEST * (_STRONGEST / _WEAKEST) ** rng.random(pairs),
        )
        led = target.join(links, on="item", maintain_order="left")
        led = led.filter(pl.col("strength") > rng.random(led.height))
        delay = rng.integers(30, 540, led.height)
        led = led.select("user", item="follower", timestamp=pl.col("timestamp") + delay)
        logs.append(_named(pl.concat([_events(taste, tastes, items, rng), led]), domain, ids))
        planted.append(
            links.select(
                "strength",
                anchor_item_id=target_ids.gather(anchor),
                follower_item_id=ids.gather(links["follower"]),
                follower_domain=pl.lit(domain),
            )
        )
    return PlantedLogs(*_cut(pl.concat(logs)), pl.concat(planted))


def _events(taste: np.ndarray, tastes: int, items: int, rng: np.random.Generator) -> pl.DataFrame:
    """Item i has the taste i % tastes, and the lower numbers are the more popular."""
    user = np.repeat(np.arange(len(taste)), 2 + rng.poisson(_EVENTS_PER_DOMAIN - 2, len(taste)))
    count = len(user)
    wanted = np.where(rng.random(count) < _LOYALTY, taste[user], rng.integers(tastes, size=count))
    popularity = np.arange(1, items // tastes + 1) ** -0.7
    item = wanted + tastes * rng.choice(len(popularity), count, p=popularity / popularity.sum())

    peak, spread = rng.choice(_RUSH_HOURS, items), rng.uniform(0.5, 3, items)
    hour = rng.normal(peak[item], spread[item]) % 24
    at_weekend = rng.random(count) < rng.beta(0.6, 1.5, items)[item]
    weekday = np.where(at_weekend, rng.integers(5, 7, count), rng.integers(5, size=count))
    day = 7 * rng.integers(_WEEKS, size=count) + weekday
    timestamp = _MONDAY + day * DAY + (hour * 3600).astype(np.int64)
    return pl.DataFrame({"user": user, "item": item, "timestamp": timestamp})


def _ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return f"{prefix}-" + pl.Series(numbers).cast(pl.String)


def _named(events: pl.DataFrame, domain: str, item_ids: pl.Series) -> pl.DataFrame:
    return events.select(
        user_id=_ids("user", events["user"].to_numpy()),
        item_id=item_ids.gather(events["item"]),
        domain=pl.lit(domain),
        timestamp="timestamp",
        slice=pl.Series(SLICES).gather(events["user"] % len(SLICES)),
    )


def _cut(log: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    log = log.sort("timestamp", maintain_order=True)
    in_target, is_seen = pl.col("domain") == TARGET, pl.col("timestamp") < _CUT
    from_end = in_target.cum_sum(reverse=True).over("user_id")
    most_kept = pl.col("slice").replace_strict(SLICES, [0, 2, log.height])
    events = log.filter(is_seen).filter(~in_target | (from_end <= most_kept))
    truth = log.filter(in_target).unique(["user_id", "item_id"], keep="first").filter(~is_seen)
    return events.drop("slice"), truth.select("user_id", "item_id", "slice").sort(pl.all())
