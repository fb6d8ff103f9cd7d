"""Chooses the regions that reports are about, from target data alone."""

import faiss
import numpy as np
import torch
from scipy.special import softmax

from decocdr_ray.cloud.pool import Pool
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.episodes import POSITIVES, PaddedEvents
from decocdr_ray.cloud.training.scored import ScoredEpisodes
from decocdr_ray.models.regions import QUESTIONS, Regions

_CLUSTERED_ITEMS = 8192
_JUDGED_EPISODES = 2000
_GOOD_ENOUGH = 0.15  # of the best view's gain
_MIXTURES = np.array([0.02, 0.05, 0.1, 0.2, 0.4])


def choose_regions(
    pool: Pool,
    appeal: np.ndarray,
    hidden: PaddedEvents,
    scored: ScoredEpisodes,
    count: int,
    seed: int,
) -> Regions:
    """Cluster each attribute view, and keep one whose answers predict a user's items well.

    Target data can't show whether a view carries over to other domains. Places do, words often
    do and categories seldom, so a later one must be far more telling to be chosen.
    """
    chances = softmax(appeal.astype(float) / 2)
    rows = np.random.default_rng(seed).choice(len(pool), _CLUSTERED_ITEMS, p=chances)
    views = [view for view in ("place", "text", "facts", "aligned") if view in pool.views.spans]
    options = [_cluster(pool, rows, view, count, seed) for view in views]
    for regions in options:
        team.follow_leader(regions)
    options = [regions for regions in options if regions.centres.any()] or options
    gains = team.total([_gain(regions, pool, hidden, scored) for regions in options])
    gains = gains.max(axis=1).clip(min=0)
    return options[int((gains >= _GOOD_ENOUGH * gains.max()).argmax())]


def hidden_answers(regions: Regions, pool: Pool, hidden: PaddedEvents) -> np.ndarray:
    """[episodes, QUESTIONS]: what a device that held an episode's hidden items would answer."""
    answers = np.empty((len(hidden.rows), QUESTIONS), np.int64)
    for start in range(0, len(answers), 512):
        batch = slice(start, start + 512)
        events = hidden.events(pool, batch)
        answers[batch] = regions.answer(events.content, events.lasting_weights).numpy()
    return answers


def _cluster(pool: Pool, rows: np.ndarray, view: str, count: int, seed: int) -> Regions:
    regions = Regions(pool.views, view, count)
    points = pool.content(rows)[:, regions.span].numpy()
    points = np.ascontiguousarray(points[points.any(axis=1)])
    if len(distinct := np.unique(points, axis=0)) <= count:
        regions.centres[:, : len(distinct)] = torch.from_numpy(distinct)
        return regions
    for question in range(QUESTIONS):
        means = faiss.Kmeans(
            points.shape[1],
            count,
            seed=(seed * QUESTIONS + question) % 2**31,
            spherical=view != "place",
            min_points_per_centroid=1,
            max_points_per_centroid=_CLUSTERED_ITEMS,
        )
        means.train(points)
        regions.centres[question] = torch.from_numpy(means.centroids)
    return regions


def _gain(regions: Regions, pool: Pool, hidden: PaddedEvents, scored: ScoredEpisodes) -> np.ndarray:
    """The log-likelihood gained by moving each share in _MIXTURES to the answered region."""
    answers = hidden_answers(regions, pool, hidden)[:, 0]
    judged = np.flatnonzero(answers < regions.count)
    judged = judged[:: len(judged) // _JUDGED_EPISODES + 1]
    gain = np.zeros(len(_MIXTURES))
    for start in range(0, len(judged), 128):
        batch = judged[start : start + 128]
        located = regions.locate(pool.content(scored.candidates.rows[batch]))[..., 0].numpy()
        inside = located == answers[batch, None]
        chances = softmax(scored.scores[batch] + scored.candidates.log_weights[batch], axis=1)
        lift = inside[:, :POSITIVES] / ((chances * inside).sum(1, keepdims=True) + 0.01)
        lift = lift[scored.candidates.used[batch, :POSITIVES]]
        gain += np.log(1 - _MIXTURES + _MIXTURES * lift[:, None]).sum(0)
    return gain
