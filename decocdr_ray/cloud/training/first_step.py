"""MetaRM's first step, and all else that target events alone decide. It yields a whole,
deployable model: retrieval, subnetwork A, the questions, a start for B and the device model."""

import dataclasses

import numpy as np
import polars as pl
import torch
from torch import Tensor

from decocdr_ray.accelerator import put
from decocdr_ray.cloud.audience import Audience
from decocdr_ray.cloud.index import build_index
from decocdr_ray.cloud.log import Clock, History, TargetLog, read_events
from decocdr_ray.cloud.model import Description, FirstStep, Model
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.cloud.retrieval import (
    STEERED_SHARE,
    TOWER_SHARE,
    Retriever,
    item_keys,
    user_queries,
)
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.episodes import Episodes
from decocdr_ray.cloud.training.meta_learning import meta_learn
from decocdr_ray.cloud.training.optimise import Schedule, optimise
from decocdr_ray.cloud.training.questions import choose_regions, hidden_answers
from decocdr_ray.cloud.training.replay import Replay
from decocdr_ray.cloud.training.scored import ScoredEpisodes
from decocdr_ray.cloud.training.second_step import start_second_step
from decocdr_ray.cloud.training.towers import TowerTrainer
from decocdr_ray.cloud.users import Profiles
from decocdr_ray.cloud.versions import publish
from decocdr_ray.config import Settings
from decocdr_ray.features.kinds import count_unreadable
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.layout import CloudFolder
from decocdr_ray.models.metacdr.model import MetaCDR
from decocdr_ray.models.metarm import SubnetworkA
from decocdr_ray.models.regions import QUESTIONS, Regions
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.progress import Progress, part_of

_CHUNK = 8192


def train_first_step(cloud: CloudFolder, settings: Settings, seed: int, progress: Progress) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng([seed, team.rank()])
    items, profile_table = cloud.items.read_table(), cloud.profiles.read_table()
    space = FeatureSpace.fit(items, "item_id", settings.features)
    profile_space = FeatureSpace.fit(profile_table, "user_id", settings.features)
    packed = encode_items(space, items)
    events = read_events(cloud, team.own_shards())
    clock = _fit_clock(events)
    log = TargetLog.of(events, items["item_id"], clock)
    profiles = Profiles(profile_table, profile_space).of(log.user_ids)
    progress(0.02)

    # Aligned vectors are trained on the whole log, so they would show each episode its future.
    views = space.views.plain
    plain = np.ascontiguousarray(packed[:, : views.packed_bytes])
    towers = TowerTrainer(views, plain, profile_space.views, settings.retrieval.dims, profiles)
    replay = Replay(log, clock.kind == "time", views, plain, towers, profiles, rng)
    episodes, pool = replay.run(settings, part_of(progress, 0.02, 0.5))
    pool = dataclasses.replace(pool, views=space.views, packed=packed)
    scored = ScoredEpisodes.of(episodes, log.user_ids)
    ranker = _train_ranker(episodes, scored, settings, rng, part_of(progress, 0.5, 0.6))
    first_step = FirstStep(towers.items, towers.users, ranker).requires_grad_(False)
    for start in range(0, len(episodes), 256):
        batch = np.arange(start, min(start + 256, len(episodes)))
        scored.scores[batch] = ranker(_features(episodes, batch)).numpy()
    scored.save(cloud)

    appeal = _cold_scores(pool, first_step, profiles.shape[1])
    regions = choose_regions(pool, appeal, episodes.hidden, scored, settings.feedback.regions, seed)
    answers = hidden_answers(regions, pool, episodes.hidden)
    second_step = start_second_step(
        regions, pool, scored, answers, settings, rng, part_of(progress, 0.6, 0.7)
    )
    metacdr = MetaCDR(space.views, pool.statistics.shape[1], settings.device)
    metacdr.mel.undo(ranker.standardize)
    if second_step.trust > 0:
        meta_learn(
            metacdr, pool, episodes, scored, ranker, settings, rng, part_of(progress, 0.7, 1)
        )

    if team.rank() == 0:
        budget, feedback = settings.retrieval.candidates, settings.feedback
        sample = [replay.whole[user] for user in range(len(log.user_ids))[:256]]
        unreadable = count_unreadable(items, space.kinds)
        unreadable |= count_unreadable(profile_table, profile_space.kinds)
        model = Model(
            Description(
                clock, profile_space, budget, feedback.slate_size, feedback.covering, unreadable
            ),
            items["item_id"],
            pool,
            _build_retriever(pool, first_step, appeal, regions, sample, profiles, settings),
            first_step,
            second_step,
            SharedModel(space, regions, metacdr, settings.device),
        )
        publish(cloud, model.to_files())
    progress(1)


def encode_items(space: FeatureSpace, items: pl.DataFrame) -> np.ndarray:
    """Each worker encodes a part, and all get the whole."""
    each = -(-items.height // team.size())
    own = space.encode(items.slice(team.rank() * each, each))
    return team.concatenate(torch.from_numpy(own)).numpy()


def _fit_clock(events: pl.DataFrame) -> Clock:
    times = events["time"].drop_nulls().to_numpy()
    rows, timed, ordered = team.total([events.height, len(times), events["position"].count()])
    if timed > rows / 2:
        sample = np.append(times[:: int(timed) // 100_000 + 1], times.max(initial=-np.inf))
        sample = team.concatenate(torch.tensor(sample[np.isfinite(sample)])).numpy()
        # A few stray dates must not stretch the span that half-lives are measured in.
        start, late = np.quantile(sample, [0.01, 0.995]).tolist()
        end = min(float(sample.max()), late + 0.1 * (late - start))
        if end > start:
            return Clock("time", start, end)
    return Clock("order" if ordered > rows / 2 else "none")


def _features(episodes: Episodes, batch: np.ndarray) -> Tensor:
    return torch.from_numpy(episodes.features[batch]).float()


def _train_ranker(
    episodes: Episodes,
    scored: ScoredEpisodes,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> SubnetworkA:
    ranker = SubnetworkA(episodes.features.shape[-1])
    sample = rng.permutation(len(episodes))[:1000]
    used = torch.from_numpy(episodes.candidates.used[sample])
    ranker.standardize.measure(team.concatenate(_features(episodes, sample)[used]))
    # Start from popularity, the first feature: a log too small to learn from keeps that.
    ranker.scorer.linear.weight.data[0, 0] = ranker.standardize.scale[0]

    def losses(batch: np.ndarray) -> Tensor:
        return episodes.candidates.loss(ranker(put(_features(episodes, batch))), batch)

    everything = np.arange(len(episodes))
    users = scored.users(everything)
    # On validation, logs of hundreds of users did best near 2, and those of thousands near 6.
    reach = 0.12 * max(team.total([users])[0], 1) ** 0.5
    schedule = Schedule(settings.ranking.steps, batch=128, rate=0.015, reach=reach)
    optimise(ranker, losses, everything, users, schedule, rng, progress)
    return ranker


def _cold_scores(pool: Pool, first_step: FirstStep, profile_dims: int) -> np.ndarray:
    """Subnetwork A's score of every item for a user of whom nothing is known."""
    nobody = Audience(pool, first_step.users, [History.empty()], torch.zeros(1, profile_dims), None)
    chunks = np.array_split(np.arange(len(pool))[None], len(pool) // _CHUNK + 1, axis=1)
    scores = [first_step.ranker(nobody.features(rows, pool.content(rows)))[0] for rows in chunks]
    return torch.cat(scores).numpy()


def _build_retriever(
    pool: Pool,
    first_step: FirstStep,
    appeal: np.ndarray,
    regions: Regions,
    typical: list[History],
    profiles: Tensor,
    settings: Settings,
) -> Retriever:
    """`typical` are the histories of the first `profiles`; the index is tuned on them."""
    budget = settings.retrieval.candidates
    profiles = torch.cat([profiles[: len(typical)], torch.zeros(1, profiles.shape[1])])
    audience = Audience(pool, first_step.users, [*typical, History.empty()], profiles, None)
    keys = item_keys(pool.vectors, appeal - appeal.mean())
    index = build_index(keys, user_queries(audience.vectors.numpy()), int(budget * TOWER_SHARE))

    by_appeal = np.argsort(-appeal, kind="stable").astype(np.int32)
    chunks = np.array_split(by_appeal, len(pool) // _CHUNK + 1)
    located = torch.cat([regions.locate(pool.content(rows)) for rows in chunks]).numpy()
    width = int(budget * STEERED_SHARE) // QUESTIONS if settings.feedback.steering else 0
    by_region = np.full((QUESTIONS, regions.count, width), -1, np.int32)
    for question, region in np.ndindex(QUESTIONS, regions.count):
        rows = by_appeal[located[:, question] == region][:width]
        by_region[question, region, : len(rows)] = rows
    return Retriever(index, by_appeal, by_region)
