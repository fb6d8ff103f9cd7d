"""The audit: one first step, then the feedback rounds again for each kind of report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from decocdr_ray.backend import Backend
from decocdr_ray.cloud.provider import Provider
from decocdr_ray.cloud.users import read_simulated_reports
from decocdr_ray.config import Settings
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation import statistics
from decocdr_ray.evaluation.audit.attack import Attacker
from decocdr_ray.evaluation.audit.exposure import measure_exposure
from decocdr_ray.evaluation.audit.results import FORMAT, Audit, Leak, Scenario, TraitSummary
from decocdr_ray.evaluation.audit.traits import audited_users, check_columns, find_traits
from decocdr_ray.evaluation.checking import changed
from decocdr_ray.evaluation.fitting import fit_task
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.evaluation.splits import luck
from decocdr_ray.evaluation.statistics import Estimate
from decocdr_ray.evaluation.task import Task
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.lists import make_lists
from decocdr_ray.progress import Stages, silent
from decocdr_ray.serving.settings import ServingSettings
from decocdr_ray.simulation import Simulator, Stage

TOP, CLICKS = 10, 5
_MOST_REPORTS = 32


@dataclass(frozen=True)
class Reporting:
    name: str
    reports: int
    epsilon: float | None  # of each; None for exact ones

    def applied(self, settings: Settings) -> Settings:
        """A lifetime passes within one window, while the trait stays the same."""
        total = self.reports * (self.epsilon or 0)
        changes = {
            "feedback.rounds": self.reports,
            "privacy.exact": self.epsilon is None,
            "privacy.report_epsilon": self.epsilon or settings.privacy.report_epsilon,
            "privacy.window_epsilon": total,
            "privacy.lifetime_epsilon": total,
        }
        return changed(settings, changes)


def reportings(settings: Settings, epsilons: Sequence[float]) -> Iterator[Reporting]:
    """First none, then what the settings allow in one window."""
    privacy, own = settings.privacy, settings.privacy.report_epsilon

    def within(budget: float) -> int:
        return min(max(int(budget / own + 1e-9), 1), _MOST_REPORTS)

    count = within(min(privacy.window_epsilon, privacy.lifetime_epsilon))
    reports = f"{count} report{'s' * (count > 1)}"
    yield Reporting("no report", 0, own)
    for epsilon in dict.fromkeys([own, *sorted(epsilons)]):
        yield Reporting(f"{reports} at ε = {epsilon:g}", count, epsilon)
    if (lifetime := within(privacy.lifetime_epsilon)) > count:
        yield Reporting(f"a lifetime: {lifetime} at ε = {own:g}", lifetime, own)
    yield Reporting(f"{reports}, exact", count, None)


class Auditor:
    def __init__(self, backend: Backend, task: Task, run: RunFolder, settings: Settings) -> None:
        """`run` is an unused folder, in an otherwise empty one."""
        self._backend, self._task, self._run, self._settings = backend, task, run, settings
        self._users = audited_users(task)

    def audit(self, traits: list[str], epsilons: Sequence[float], stages: Stages) -> Audit:
        task, (none, *others) = self._task, reportings(self._settings, epsilons)
        check_columns(task, traits)
        done = stages("Training the first step")
        self._fit(none)
        provider = Provider.open(self._run.cloud)
        model, cloud, devices = provider.recaller.model, self._run.cloud, self._run.devices
        # The run's items also have the aligned vectors that it trained, which reports may be about.
        task = replace(task, pool=cloud.items.read_table(), items=devices.items.read_table())
        self._attackers = {
            trait.name: Attacker(task, trait, model.shared, model.description.profile_space)
            for trait in find_traits(task, model.shared.space, traits)
        }
        self._base = {name: attacker.hits() for name, attacker in self._attackers.items()}
        raw, shown = self._lists("raw", self._users), self._lists("device", self._users)
        nothing = {name: self._leak(name, hits) for name, hits in self._base.items()}
        first = Scenario(none.name, 0, 0, self._ndcg(shown), nothing)
        unprotected = [
            self._from_items(
                f"no report; {CLICKS} clicks on a list not re-ranked", self._click(raw)
            ),
            self._from_items(f"no report; {CLICKS} clicks on a re-ranked list", self._click(shown)),
            self._from_items(f"the exact re-ranked top {TOP}, as in the paper", shown),
        ]
        exposure = measure_exposure(provider, ServingSettings())
        done(1)

        reported = []
        for reporting in others:
            done = stages(reporting.name[0].upper() + reporting.name[1:])
            reported.append(self._from_reports(reporting))
            done(1)
        default = reported[0].name
        reported.sort(key=lambda each: (each.epsilon is None, each.epsilon))
        return Audit(
            format=FORMAT,
            target=task.target,
            split=task.description,
            scored_users=len(task.users),
            raw_ndcg=self._ndcg(raw),
            traits={name: _summary(attacker) for name, attacker in self._attackers.items()},
            scenarios=[first, *reported, *unprotected],
            default=default,
            exposure=exposure,
        )

    def _fit(self, reporting: Reporting) -> None:
        """The first step reads neither local data nor reports, so every fit shares it."""
        run, kept = self._run, self._run.root.parent / "first-step"
        run.root.delete()
        summary = fit_task(self._backend, self._task, run, reporting.applied(self._settings), kept)
        if summary.no_rounds_because:
            raise DecocdrError(f"devices would send no report, because {summary.no_rounds_because}")

    def _from_reports(self, reporting: Reporting) -> Scenario:
        self._fit(reporting)
        reports = read_simulated_reports(self._run.cloud, range(SHARDS))
        leaks = {
            name: self._leak(name, attacker.hits(attacker.of_reports(reports)))
            for name, attacker in self._attackers.items()
        }
        total = reporting.epsilon and reporting.epsilon * reporting.reports
        ndcg = self._ndcg(self._lists("device", self._task.users))
        return Scenario(reporting.name, reporting.reports, total, ndcg, leaks)

    def _from_items(self, name: str, items: pl.DataFrame) -> Scenario:
        leaks = {
            trait: self._leak(trait, attacker.hits(attacker.of_items(items)))
            for trait, attacker in self._attackers.items()
        }
        return Scenario(name, 0, None, None, leaks)

    def _click(self, lists: pl.DataFrame) -> pl.DataFrame:
        """Made-up clicks that follow the rank alone, so that only the order can leak."""
        draws = luck(self._task.protocol.seed + 7, lists["user_id"], lists["item_id"])
        waits = -(1 - draws).log() * lists["rank"]  # the chance of coming first goes as 1 / rank
        return lists.sort(waits).group_by("user_id").head(CLICKS)

    def _leak(self, trait: str, hits: np.ndarray) -> Leak:
        gains, cold = hits - self._base[trait], self._attackers[trait].cold
        enough = cold.sum() >= statistics.FEWEST_USERS
        cold_gain = statistics.mean(gains[cold]) if enough else None
        return Leak(float(hits.mean()), statistics.mean(gains), cold_gain)

    def _lists(self, stage: Stage, users: pl.Series) -> pl.DataFrame:
        user_ids = pl.concat([users, self._task.users]).to_list()
        simulator = Simulator(self._run, self._task.target)
        return make_lists(self._backend, simulator, user_ids, stage, TOP, silent(""))

    def _ndcg(self, lists: pl.DataFrame) -> Estimate:
        return statistics.mean(per_user_metrics(lists, self._task.truth, at=TOP)["ndcg"].to_numpy())


def _summary(attacker: Attacker) -> TraitSummary:
    sizes = np.bincount(attacker.labels)
    users = len(attacker.labels)
    return TraitSummary(users, int(attacker.cold.sum()), len(sizes), float(sizes.max() / users))
