"""Meta-learns MetaCDR's shared weights from target histories alone.

An episode's hidden items play a device's local events. The model adapts to them as a device would,
and the gradient of its ranking loss flows back through that adaptation.
"""

import numpy as np
import torch
from torch import Tensor

from decocdr_ray.accelerator import put, put_all
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.cloud.training.episodes import POSITIVES, Episodes
from decocdr_ray.cloud.training.optimise import Schedule, optimise
from decocdr_ray.cloud.training.scored import ScoredEpisodes
from decocdr_ray.config import Settings
from decocdr_ray.models.metacdr.inputs import (
    NEGATIVES,
    STATE_DIMS,
    Candidates,
    Events,
    Experience,
    Personal,
)
from decocdr_ray.models.metacdr.model import MetaCDR
from decocdr_ray.models.metarm import SubnetworkA
from decocdr_ray.progress import Progress

# So many episodes also get a stranger's items as a second domain, for the gates to close on.
_DECOY_SHARE = 0.2
_DECOY_EVENTS = 8
_ENCODER_WEIGHT = 0.05
_REACH = 3.0


def meta_learn(
    model: MetaCDR,
    pool: Pool,
    episodes: Episodes,
    scored: ScoredEpisodes,
    ranker: SubnetworkA,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    usable = np.flatnonzero(episodes.hidden.counts[:, 0] > 0)
    strangers = rng.choice(usable, len(episodes)) if len(usable) else usable
    decoyed = torch.from_numpy(rng.random(len(episodes)) < _DECOY_SHARE)

    def experience(batch: np.ndarray) -> Experience:
        own = episodes.hidden.events(pool, batch)
        decoy = Events(
            *(x[:, :_DECOY_EVENTS] for x in episodes.hidden.events(pool, strangers[batch]))
        )
        decoy = decoy._replace(counts=decoy.counts * decoyed[batch, None])
        local = Events(*(torch.cat(pair, dim=1) for pair in zip(own, decoy, strict=True)))
        domains = (torch.arange(local.counts.shape[1]) >= own.counts.shape[1]).long()
        target = episodes.visible.events(pool, batch)
        return Experience(put_all(local), put(domains).expand(len(batch), -1), put_all(target))

    def losses(batch: np.ndarray) -> Tensor:
        rows, scores = scored.candidates.rows[batch], scored.scores[batch]
        statistics = torch.from_numpy(episodes.features[batch, :, : model.statistics]).float()
        slate = Candidates(
            put(pool.content(rows)), put(ranker.standardize(statistics)), put(scores)
        )
        # A device takes its negatives from a slate, which holds the best-scored unseen items.
        unseen = np.where(scored.candidates.used[batch], scores, -np.inf)[:, POSITIVES:]
        best = np.argsort(-unseen, axis=1)[:, : 2 * NEGATIVES : 2] + POSITIVES
        negatives = put(pool.content(np.take_along_axis(rows, best, 1)))
        seen, start = experience(batch), negatives.new_zeros(len(batch), STATE_DIMS)
        state = model.adapt(start, seen, negatives)
        ranking = scored.candidates.loss(model.score(state, seen, slate, start.new_ones(())), batch)
        local, negatives = model.sketch(seen.local.content), model.sketch(negatives)
        encoding = model.gfe.loss(local, seen.local.weights, negatives, Personal.of(start), step=0)
        return ranking + _ENCODER_WEIGHT * encoding

    schedule = Schedule(settings.device.meta_steps, batch=48, rate=0.01, reach=_REACH)
    optimise(model, losses, usable, scored.users(usable), schedule, rng, progress)
