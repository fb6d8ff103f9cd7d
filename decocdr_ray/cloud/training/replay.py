"""Walks through the log once, so that an episode's features know nothing after its cut.

That includes the towers: they train up to a cut, score its episodes, and then train on.
"""

from dataclasses import replace

import faiss
import numpy as np
import torch
from torch import Tensor

from decocdr_ray.cloud.audience import Audience, feature_count
from decocdr_ray.cloud.index import EXACT_UP_TO
from decocdr_ray.cloud.log import Histories, TargetLog
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.cloud.retrieval import item_keys, personal_candidates
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.episodes import (
    SUGGESTED,
    CandidateSampler,
    Episodes,
    PaddedEvents,
    choose_users,
    join,
    split,
)
from decocdr_ray.cloud.training.lookalikes import find_lookalikes
from decocdr_ray.cloud.training.neighbours import find_neighbours
from decocdr_ray.cloud.training.statistics import Popularity
from decocdr_ray.cloud.training.towers import TowerTrainer
from decocdr_ray.config import Settings
from decocdr_ray.features.views import Views
from decocdr_ray.progress import Progress

# Shares of the log that lie before the cuts. Early ones show how trends turn out; without times
# they only make the log look sparser than it is.
_FIRST_CUT, _FIRST_UNTIMED_CUT, _LAST_CUT = 0.45, 0.7, 0.95
_HORIZON = 0.3  # the share of the log after a cut that its episodes predict
_BATCH = 64


class Replay:
    def __init__(
        self,
        log: TargetLog,
        timed: bool,
        views: Views,
        packed: np.ndarray,
        towers: TowerTrainer,
        profiles: Tensor,
        rng: np.random.Generator,
    ) -> None:
        self._log, self._timed, self._towers, self._profiles = log, timed, towers, profiles
        self._views, self._packed, self._rng = views, packed, rng
        self.whole, self._passed_over = log.histories(), log.histories(positive=False)
        self._lookalikes = find_lookalikes(views, packed, towers.items.sketch)

    def run(self, settings: Settings, progress: Progress) -> tuple[Episodes, Pool]:
        """This worker's episodes, and the pool at the end of the log."""
        cuts = self._cuts(settings.ranking.cuts)
        pairs = int(team.total([len(self.whole.users)])[0])
        steps = self._towers.plan(pairs, settings.retrieval.epochs)
        steps_between = steps // (2 * len(cuts)) + 1
        limit = settings.ranking.episodes // (len(cuts) * team.size()) + 1
        parts: list[Episodes] = []
        for number, (cut, horizon) in enumerate(cuts):
            past = self._log.histories(before=cut)
            popularity = Popularity(past, len(self._packed), cut)
            steps_now = steps_between if number else steps // 2
            self._towers.train(past, popularity.users, steps_now, self._rng)
            parts += self._episodes(past, popularity, cut, horizon, limit)
            progress((number + 1) / (len(cuts) + 1))
        popularity = Popularity(self.whole, len(self._packed), now=1.0)
        self._towers.train(self.whole, popularity.users, 2 * steps_between, self._rng)
        self._towers.fit_item_tower(self.whole, popularity.users)
        pool = self._pool(self.whole, popularity, np.flatnonzero(popularity.users))
        statistics = popularity.statistics(self._views, self._packed, np.arange(len(pool)))
        pool = replace(pool, statistics=statistics)
        return join([Episodes.none(feature_count(pool)), *parts]), pool

    def _cuts(self, count: int) -> np.ndarray:
        """[count, 2]: each cut's clock, and that of its horizon."""
        clocks = self.whole.first_clocks
        stride = int(team.total([len(clocks)])[0]) // 100_000 + 1
        sample = team.concatenate(torch.tensor(clocks[::stride])).numpy()
        shares = np.linspace(_LAST_CUT, _FIRST_CUT if self._timed else _FIRST_UNTIMED_CUT, count)[
            ::-1
        ]
        return np.quantile(sample, np.stack([shares, (shares + _HORIZON).clip(max=1)], axis=1))

    def _pool(self, past: Histories, popularity: Popularity, sources: np.ndarray) -> Pool:
        """With neighbours for `sources` alone, and no statistics yet."""
        neighbours, affinities = find_neighbours(past, popularity.users, sources)
        vectors = self._towers.item_vectors()
        return Pool(
            self._views,
            self._packed,
            np.empty(0),
            vectors,
            neighbours,
            affinities,
            self._lookalikes,
        )

    @torch.no_grad()
    def _episodes(
        self, past: Histories, popularity: Popularity, cut: float, horizon: float, limit: int
    ) -> list[Episodes]:
        rng = self._rng
        users = choose_users(self.whole, cut, horizon, limit, rng)
        splits = [
            split(past[user], self.whole.begun_between(user, cut, horizon), rng) for user in users
        ]
        visible, hidden = [own.visible for own in splits], [own.hidden for own in splits]
        sources = np.concatenate([np.empty(0, np.int32), *(history.items for history in visible)])
        sources = np.unique(team.concatenate(torch.from_numpy(sources)).numpy())
        pool = self._pool(past, popularity, sources)
        if not len(users):
            return []

        # Suggestions only lower the variance of the loss, so the most used items will do.
        rate = popularity.lately
        searched = np.argsort(-rate, kind="stable")[:EXACT_UP_TO]
        keys = item_keys(pool.vectors[searched], np.log(rate[searched]))
        index = faiss.IndexIDMap(faiss.IndexFlatIP(keys.shape[1]))
        index.add_with_ids(keys, searched)
        sampler = CandidateSampler(self.whole, self._passed_over, cut, rate)
        batches = []
        for start in range(0, len(users), _BATCH):
            batch = slice(start, start + _BATCH)
            profiles, now = self._profiles[users[batch]], cut if self._timed else None
            audience = Audience(pool, self._towers.users, visible[batch], profiles, now)
            suggested = personal_candidates(audience, index, SUGGESTED)
            batches.append(
                (batch, audience, sampler.sample(users[batch], splits[batch], suggested, rng))
            )

        scored = np.unique(np.concatenate([candidates.rows for *_, candidates in batches]))
        pool = replace(
            pool,
            statistics=popularity.statistics(self._views, self._packed, scored),
        )
        episodes = []
        for batch, audience, candidates in batches:
            audience.pool = pool
            features = audience.features(candidates.rows, pool.content(candidates.rows))
            events = PaddedEvents.of(visible[batch]), PaddedEvents.of(hidden[batch])
            episodes.append(
                Episodes(users[batch], audience.known, candidates, features.half().numpy(), *events)
            )
        return episodes
