"""Training examples cut out of target histories.

An episode is one user at one cut in time. The items that they went on to are its positives. Part
of their past is visible; the hidden rest plays the part of a device's local events. Its candidates
are the positives, what retrieval suggests, and a weighted sample of all other items, so that a
softmax over them estimates one over the whole pool.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.accelerator import put
from decocdr_ray.cloud.log import Histories, History
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.models.metacdr.inputs import Events
from decocdr_ray.ragged import relative_ages

POSITIVES = 8
SUGGESTED = 72
_PASSED_OVER = 8
_CERTAIN = POSITIVES + _PASSED_OVER + SUGGESTED
_SAMPLED = 104
_KEPT_EVENTS = 32
_UNUSED = -1e4  # the log-weight of padding


@dataclass(frozen=True)
class Candidates:
    """[episodes, candidates] each. The first POSITIVES columns hold the positives."""

    rows: np.ndarray
    log_weights: np.ndarray  # how many items of the pool each one stands for

    @cached_property
    def used(self) -> np.ndarray:
        return self.log_weights > _UNUSED

    def loss(self, scores: Tensor, episodes: np.ndarray) -> Tensor:
        """Eq. 13 and Eq. 15 as a softmax: [..., episodes] from [..., episodes, candidates]."""
        log_weights = put(self.log_weights[episodes])
        wanted = put(self.used[episodes, :POSITIVES])
        log_chances = (scores + log_weights).log_softmax(-1)[..., :POSITIVES]
        return -(log_chances * wanted).sum(-1) / wanted.sum(-1)

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Each candidate's estimated place in the whole pool, from 1."""
        order = np.argsort(-scores, axis=1)
        weights = np.exp(np.take_along_axis(self.log_weights, order, 1))
        ranks = np.empty_like(scores)
        np.put_along_axis(ranks, order, 1 + (weights.cumsum(1) - weights).clip(min=0), 1)
        return ranks


@dataclass(frozen=True)
class PaddedEvents:
    """[episodes, events] each; the count is zero in the padding."""

    rows: np.ndarray
    counts: np.ndarray
    ages: np.ndarray

    @classmethod
    def of(cls, histories: Sequence[History]) -> PaddedEvents:
        shape = len(histories), _KEPT_EVENTS
        rows, counts, clocks = (
            np.zeros(shape, np.int32),
            np.zeros(shape, np.float32),
            np.zeros(shape),
        )
        for episode, history in enumerate(histories):
            kept = episode, slice(min(len(history.items), _KEPT_EVENTS))
            rows[kept], counts[kept], clocks[kept] = history.pick(kept[1])
        return cls(rows, counts, relative_ages(clocks, counts > 0))

    def events(self, pool: Pool, episodes: np.ndarray | slice) -> Events:
        """As a device would hold them, without the columns that are all padding."""
        kept = episodes, slice(int((self.counts[episodes] > 0).sum(1).max(initial=1)))
        counts, ages = torch.from_numpy(self.counts[kept]), torch.from_numpy(self.ages[kept])
        return Events(pool.content(self.rows[kept]), counts, ages)


@dataclass(frozen=True)
class Episodes:
    users: np.ndarray
    known: np.ndarray  # the number of visible items
    candidates: Candidates
    features: np.ndarray  # [episodes, candidates, features], float16
    visible: PaddedEvents
    hidden: PaddedEvents

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def none(cls, features: int) -> Episodes:
        shape, events = (0, _CERTAIN + _SAMPLED), PaddedEvents.of([])
        candidates = Candidates(np.empty(shape, np.int32), np.empty(shape, np.float32))
        no_features = np.empty((*shape, features), np.float16)
        return cls(
            np.empty(0, np.int32), np.empty(0, np.float32), candidates, no_features, events, events
        )


def join(parts: Sequence[Episodes]) -> Episodes:
    def joined(values: Sequence) -> object:
        if isinstance(values[0], np.ndarray):
            return np.concatenate(values)
        names = [field.name for field in dataclasses.fields(values[0])]
        return type(values[0])(*(joined([getattr(v, name) for v in values]) for name in names))

    episodes = joined(parts)
    assert isinstance(episodes, Episodes)
    return episodes


def choose_users(
    whole: Histories, cut: float, horizon: float, limit: int, rng: np.random.Generator
) -> np.ndarray:
    """Users who go on to a new item. In a small log each comes twice, to be thinned in two ways."""
    users = np.unique(whole.users[(cut <= whole.first_clocks) & (whole.first_clocks <= horizon)])
    return np.concatenate([rng.permutation(users), rng.permutation(users)])[:limit]


class Split(NamedTuple):
    """One user's items at a cut."""

    visible: History
    hidden: History
    positives: np.ndarray


def split(past: History, future: History, rng: np.random.Generator) -> Split:
    """Make a cold, sparse, half-known or warm user. Half of the future is hidden too, because
    a device's local log is long, and a small log's hidden pasts alone are not."""
    places, draw = np.arange(len(past.items)), rng.random()
    if draw < 0.3:
        visible = places < 0
    elif draw < 0.55:
        visible = places < rng.integers(1, 4)
    elif draw < 0.7:
        visible = rng.random(len(places)) < 0.5
    else:
        visible = places >= 0
    wanted = rng.permutation(len(future.items)) < min((len(future.items) + 1) // 2, POSITIVES)
    hidden = map(np.concatenate, zip(future.pick(~wanted), past.pick(~visible), strict=True))
    return Split(past.pick(visible), History(*hidden), future.items[wanted])


class CandidateSampler:
    def __init__(self, whole: Histories, passed_over: Histories, cut: float, rate: np.ndarray):
        """`rate` is a rough guess at each item's appeal."""
        self._whole, self._passed_over, self._cut = whole, passed_over, cut
        self._chances = 0.7 * rate / rate.sum() + 0.3 / len(rate)
        self._cumulative = np.cumsum(self._chances)

    def sample(
        self,
        users: np.ndarray,
        splits: Sequence[Split],
        suggested: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> Candidates:
        rows = np.zeros((len(users), _CERTAIN + _SAMPLED), np.int32)
        log_weights = np.full(rows.shape, _UNUSED, np.float32)
        strata = (np.arange(_SAMPLED) + rng.random((len(users), 1))) / _SAMPLED
        rows[:, _CERTAIN:] = draws = np.searchsorted(
            self._cumulative, strata * self._cumulative[-1]
        )
        log_weights[:, _CERTAIN:] = -np.log(_SAMPLED * self._chances[draws])
        for episode, user in enumerate(users):
            used, passed_over = set(self._whole[user].items.tolist()), self._passed_over[user]
            shown = passed_over.items[passed_over.clocks >= self._cut][:_PASSED_OVER]
            negatives = sorted({*shown.tolist(), *suggested[episode][:SUGGESTED].tolist()} - used)
            for start, chosen in ((0, splits[episode].positives.tolist()), (POSITIVES, negatives)):
                rows[episode, start : start + len(chosen)] = chosen
                log_weights[episode, start : start + len(chosen)] = 0
            counted = used.union(negatives)
            log_weights[episode, _CERTAIN:][[row in counted for row in draws[episode].tolist()]] = (
                _UNUSED
            )
        return Candidates(rows, log_weights)
