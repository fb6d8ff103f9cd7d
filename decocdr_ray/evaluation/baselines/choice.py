"""Which baselines an evaluation runs."""

from decocdr_ray.evaluation.baselines.als import ALS, PooledALS
from decocdr_ray.evaluation.baselines.conet import CoNet
from decocdr_ray.evaluation.baselines.fedcdr import FedCDR
from decocdr_ray.evaluation.baselines.fedct import FedCT
from decocdr_ray.evaluation.baselines.popularity import Popularity, RecentPopularity
from decocdr_ray.evaluation.baselines.single_domain import LR, SAMN, MMoE
from decocdr_ray.evaluation.baselines.tuning import Baseline
from decocdr_ray.evaluation.splits import natural_cut
from decocdr_ray.evaluation.task import Task

_SHARES = (0.1, 0.5, 1.0)


def quick_baselines(task: Task) -> list[Baseline]:
    timed = natural_cut(task.events, task.target) == "time"
    return _usable(task, Popularity(), *[RecentPopularity()] * timed, ALS(), PooledALS())


def slow_baselines(task: Task) -> list[Baseline]:
    """Those of the paper."""
    federated = [kind(share) for kind in (FedCT, FedCDR) for share in _SHARES]
    return _usable(task, LR(), MMoE(), SAMN(), CoNet(), *federated)


def _usable(task: Task, *baselines: Baseline) -> list[Baseline]:
    return [each for each in baselines if task.local_domains or each.family == "target"]
