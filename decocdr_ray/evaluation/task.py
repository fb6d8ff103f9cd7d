"""What every method is given, and what it is asked."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from decocdr_ray.data.attributes import target_catalogue
from decocdr_ray.data.events import device_side
from decocdr_ray.data.settings import Repeats
from decocdr_ray.evaluation.protocol import Protocol
from decocdr_ray.evaluation.splits import (
    PAIR,
    SPARSE_ITEMS,
    Split,
    luck,
    split_events,
    split_of,
    taken_pairs,
)

_VALIDATION_USERS = 2000


@dataclass(frozen=True, eq=False)
class Task:
    target: str
    events: pl.DataFrame
    """All that a method may see, in the `EVENT` schema."""
    items: pl.DataFrame
    profiles: pl.DataFrame
    pool: pl.DataFrame
    """The target items that `fit` would know, sorted by id, with their attributes."""
    truth: pl.DataFrame
    candidates: pl.DataFrame | None
    """`user_id, item_id` to rank; None for the whole pool, less what a user has taken."""
    protocol: Protocol
    description: str
    left_out: dict[str, int]
    repeats: Repeats = "keep"
    whole_past: pl.DataFrame | None = None
    """The events before the cut, if `repeats` or thinning keeps only some of them in `events`."""
    cache: dict[Any, Any] = field(default_factory=dict, init=False)
    """For what several methods or trials would compute alike."""

    @classmethod
    def of(
        cls,
        split: Split,
        target: str,
        items: pl.DataFrame,
        profiles: pl.DataFrame,
        protocol: Protocol,
        repeats: Repeats,
    ) -> Task:
        whole_past = split.past if protocol.thin or repeats != "keep" else None
        split = replace(split, past=device_side(split.past, repeats))
        pool = target_catalogue(items, target, split.past.filter(domain=target)["item_id"])
        pool = pool if pool.height else items.select("item_id").clear()
        if protocol.thin:
            split = _thinned(split, target, protocol.seed)
        truth = split.truth.join(pool, on="item_id", how="semi")
        left_out = {
            "events that have no place before or after the cut": split.unplaced,
            "held-out pairs of items that the user had already taken": split.repeated,
            "held-out pairs whose item is not in the pool": split.truth.height - truth.height,
        }
        shown = split.passed_over.join(pool, on="item_id", how="semi")
        users = truth["user_id"].unique().sort()
        everyone = len(users)
        if protocol.candidates == "impressions":
            users = users.filter(users.is_in(shown["user_id"].implode()))
            left_out["users who passed over nothing after the cut"] = everyone - len(users)
        left_out["users beyond the most to score"] = max(len(users) - protocol.users, 0)
        scored = users.gather(luck(protocol.seed, users).arg_sort()[: protocol.users]).to_frame()
        truth = truth.join(scored, on="user_id", how="semi").sort(PAIR)

        others, ranked = None, "the whole pool is ranked"
        if protocol.candidates == "impressions":
            others, ranked = shown.join(scored, on="user_id"), "logged impressions are ranked"
        elif protocol.candidates == "sampled":
            known = pl.concat([taken_pairs(split.past, target), truth.select(PAIR)])
            others = _sample_unknown(known.join(scored, on="user_id"), pool["item_id"], protocol)
            ranked = f"held-out items are ranked among {protocol.negatives} sampled ones"
        return cls(
            target,
            split.past,
            items,
            profiles,
            pool,
            truth,
            None if others is None else pl.concat([truth.select(PAIR), others]).sort(PAIR),
            protocol,
            f"{split.description}; {ranked}",
            {reason: count for reason, count in left_out.items() if count},
            repeats,
            whole_past,
        )

    @cached_property
    def users(self) -> pl.Series:
        """Those who are scored, sorted."""
        return self.truth["user_id"].unique().sort()

    @cached_property
    def seen(self) -> pl.DataFrame:
        return taken_pairs(self.events, self.target)

    @cached_property
    def local_domains(self) -> list[str]:
        """The largest first."""
        sizes = self.events.filter(pl.col("domain") != self.target).group_by("domain").len()
        return sizes.sort("len", "domain", descending=[True, False])["domain"].to_list()

    @cached_property
    def validation(self) -> Task:
        """The same kind of task, cut from the events before the cut: for choosing settings."""
        changes = {"users": min(self.protocol.users, _VALIDATION_USERS)}
        protocol = self.protocol.model_copy(update=changes)
        # Cut first: users thinned to nothing have nothing to hold out, and a later repeat would
        # have erased an earlier event.
        past = self.events if self.whole_past is None else self.whole_past
        # Another seed, or a random cut would find all that it hides gone already.
        cut, share, seed = protocol.cut, protocol.held_out, protocol.seed + 1
        # Only a given truth leaves undated events visible, and then tuning needs them too.
        split = split_events(past, self.target, cut, share, seed, keep_unplaced=True)
        return Task.of(split, self.target, self.items, self.profiles, protocol, self.repeats)

    def with_domains(self, local: Collection[str]) -> Task:
        """The same question, with the target and these local domains alone."""
        kept = pl.col("domain").is_in([self.target, *local])
        events, items = self.events.filter(kept), self.items.filter(kept)
        whole_past = None if self.whole_past is None else self.whole_past.filter(kept)
        return replace(self, events=events, items=items, whole_past=whole_past)


def _thinned(split: Split, target: str, seed: int) -> Split:
    past, in_target = split.past, pl.col("domain") == target
    third = (luck(seed + 2, past["user_id"]) * 3).floor()
    newest = (
        past.filter(in_target, "positive")
        .sort("time", "position", "item_id")
        .unique(PAIR, keep="last", maintain_order=True)
        .group_by("user_id", maintain_order=True)
        .tail(SPARSE_ITEMS)
        .filter(pl.col("user_id").is_in(past["user_id"].filter(third == 1).unique().implode()))
    )
    kept = pl.concat([past.filter(~in_target | (pl.lit(third) == 2)), newest.select(past.columns)])
    future = split.truth.with_columns(domain=pl.lit(target), positive=True)
    description = f"{split.description}, with a third of the users made cold and a third sparse"
    resliced = split_of(kept, future, target, description, split.unplaced)
    return replace(resliced, passed_over=split.passed_over, repeated=split.repeated)


def _sample_unknown(known: pl.DataFrame, item_ids: pl.Series, protocol: Protocol) -> pl.DataFrame:
    rng = np.random.default_rng(protocol.seed)
    users = known.group_by("user_id").len().sort("user_id")
    rows = [
        rng.choice(len(item_ids), min(protocol.negatives + size, len(item_ids)), replace=False)
        for size in users["len"]
    ]
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    drawn = pl.DataFrame(
        [users["user_id"].gather(owners), item_ids.gather(np.concatenate([owners[:0], *rows]))]
    )
    unknown = drawn.join(known, on=PAIR, how="anti", maintain_order="left")
    return unknown.group_by("user_id").head(protocol.negatives)
