"""MetaRM's second step (Eq. 14-15): learns what reports say about a user's target items.

The paper's labels, "was in the top K", only repeat what the cloud sent. Here the label is the item
that the reporting user went on to, so B learns how far a report can be believed, noise included.
"""

import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.accelerator import holding, put
from decocdr_ray.cloud.model import (
    DEVICE_FILE,
    SECOND_STEP_FILE,
    read_array,
    read_second_step,
    weights_file,
)
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.optimise import Schedule, optimise
from decocdr_ray.cloud.training.scored import ScoredEpisodes
from decocdr_ray.cloud.users import Evidence, read_simulated_reports
from decocdr_ray.cloud.versions import FIRST_VERSION, VersionFiles, publish
from decocdr_ray.config import Settings
from decocdr_ray.layout import CloudFolder
from decocdr_ray.models.metarm import SubnetworkB
from decocdr_ray.models.regions import QUESTIONS, Regions
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.privacy.mechanism import log_likelihood, randomize
from decocdr_ray.progress import Progress

_MAX_EPISODES = 12_000
_WITHOUT_LOCAL_DATA = 0.1  # assumed share of devices
_REACH = 1.5
_TRUSTS = np.linspace(0, 1, 21)
_TRUST_SPREAD = 0.5  # of the prior around 1, which holds while few users have reported


def start_second_step(
    regions: Regions,
    pool: Pool,
    scored: ScoredEpisodes,
    answers: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> SubnetworkB:
    """Train B on the reports that devices would send if they held the episodes' hidden items."""
    network = SubnetworkB(regions)
    episodes = np.flatnonzero(answers[:, 0] < regions.count)
    pairs = np.zeros((regions.answers, regions.answers))
    np.add.at(pairs, tuple(answers[episodes].T), 1)
    pairs = team.total(pairs)
    if not pairs.any():
        network.trust.zero_()  # no attributes, or no histories: local items can't be compared
        return network
    network.prior.copy_(torch.from_numpy(_smoothed(pairs)))

    noise = random.Random(int(rng.integers(2**63)))
    epsilon = np.inf if settings.privacy.exact else settings.privacy.report_epsilon
    reported = [randomize(answer, regions.answers, epsilon, noise) for answer in answers.flat]
    epsilons = np.full(answers.shape, epsilon)
    epsilons[rng.random(len(answers)) < 0.25, QUESTIONS - 1] = 0  # one report so far
    evidence = log_likelihood(np.reshape(reported, answers.shape), epsilons, regions.answers)
    lesson = _Lesson(network, pool.content, scored, torch.from_numpy(evidence), episodes, rng)
    lesson.train(Schedule(settings.feedback.steps, batch=64, rate=0.01, reach=_REACH), progress)
    return network


def train_second_step(
    cloud: CloudFolder, settings: Settings, seed: int, progress: Progress
) -> None:
    """Fit the trust in all reports so far, tune B on them, and publish a new version."""
    rng = np.random.default_rng([seed, team.rank()])
    # Every round starts from the first version, so that trust always has the same meaning.
    files = VersionFiles(cloud, FIRST_VERSION)
    shared, packed = SharedModel.from_bytes(files[DEVICE_FILE]), read_array(files, "packed")
    network, scored = read_second_step(files, shared), ScoredEpisodes.load(cloud)
    reports = read_simulated_reports(cloud, team.own_shards())
    evidence = Evidence(reports, network.regions.answers).of(scored.user_ids)
    episodes = np.flatnonzero(evidence.flatten(1).any(1).numpy())
    lesson = _Lesson(
        network,
        lambda rows: shared.space.views.unpack(packed[rows]),
        scored,
        evidence,
        episodes,
        rng,
    )
    # Squared, because a weak signal raises the likelihood and still harms the top of a list.
    network.trust.fill_(lesson.best_trust() ** 2)
    if network.trust > 0:
        lesson.train(
            Schedule(settings.feedback.steps // 2, batch=64, rate=3e-3, reach=_REACH / 2), progress
        )
    if team.rank() == 0:
        publish(cloud, {SECOND_STEP_FILE: weights_file(network)}, based_on=FIRST_VERSION)
    progress(1)


def _smoothed(pairs: np.ndarray) -> np.ndarray:
    """A prior over pairs of answers in which nothing is impossible."""
    margins = np.outer(pairs.sum(1) + 1, pairs.sum(0) + 1)
    prior = 0.85 * pairs / pairs.sum() + 0.15 * margins / margins.sum()
    prior[-1, -1] += _WITHOUT_LOCAL_DATA
    return prior / prior.sum()


class _Lesson:
    """Episodes of users who have reported, with B's fixed inputs computed once."""

    def __init__(
        self,
        network: SubnetworkB,
        content: Callable[[np.ndarray], Tensor],
        scored: ScoredEpisodes,
        evidence: Tensor,
        episodes: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._scored, self._rng = network, scored, rng
        self._episodes = episodes = np.sort(
            rng.permutation(episodes)[: _MAX_EPISODES // team.size()]
        )
        self._ranks = put(scored.candidates.ranks(scored.scores)[episodes])
        self._batches = np.array_split(np.arange(len(episodes)), len(episodes) // 64 + 1)
        with holding(network):
            posteriors = [network.posterior(put(evidence[episodes[b]])) for b in self._batches]
            lifts = [
                network.lifts(put(content(scored.candidates.rows[episodes[batch]])), posterior)
                for batch, posterior in zip(self._batches, posteriors, strict=True)
            ]
        self._posteriors, self._lifts = torch.cat(posteriors), torch.cat(lifts)

    def train(self, schedule: Schedule, progress: Progress) -> None:
        def losses(batch: np.ndarray) -> Tensor:
            return self._losses(batch, self._network.trust * self._shifts(batch))

        everything, users = np.arange(len(self._episodes)), self._scored.users(self._episodes)
        optimise(self._network, losses, everything, users, schedule, self._rng, progress)

    @torch.no_grad()
    def best_trust(self) -> float:
        """The scale of B's shifts that is likeliest, counting each user as one observation."""
        losses = np.zeros(len(_TRUSTS))
        with holding(self._network):
            for batch in self._batches:
                trusted = put(_TRUSTS).float()[:, None, None] * self._shifts(batch)
                losses += self._losses(batch, trusted).sum(1).cpu().numpy()
        users = self._scored.users(self._episodes)
        losses = team.total(losses * users / max(len(self._episodes), 1))
        return float(_TRUSTS[np.argmin(losses + ((1 - _TRUSTS) / _TRUST_SPREAD) ** 2 / 2)])

    def _shifts(self, batch: np.ndarray) -> Tensor:
        known = put(self._scored.known[self._episodes[batch]])
        return self._network(self._lifts[batch], self._posteriors[batch], self._ranks[batch], known)

    def _losses(self, batch: np.ndarray, shifts: Tensor) -> Tensor:
        episodes = self._episodes[batch]
        scores = put(self._scored.scores[episodes])
        return self._scored.candidates.loss(scores + shifts, episodes)
