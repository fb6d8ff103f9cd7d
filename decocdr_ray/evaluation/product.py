"""The product as a method: its own loop, on a task's visible events."""

from dataclasses import dataclass, replace

import msgspec
import polars as pl

from decocdr_ray.backend import Backend
from decocdr_ray.cloud.model import DEVICE_FILE
from decocdr_ray.cloud.versions import VersionFiles
from decocdr_ray.config import Settings
from decocdr_ray.evaluation.checking import changed
from decocdr_ray.evaluation.fitting import fit_task
from decocdr_ray.evaluation.method import Bench, Method, Ranking, Workers, bytes_of_list
from decocdr_ray.evaluation.probe import Probe
from decocdr_ray.evaluation.results import Costs
from decocdr_ray.evaluation.splits import PAIR, luck
from decocdr_ray.evaluation.task import Task
from decocdr_ray.layout import RunFolder
from decocdr_ray.lists import make_lists
from decocdr_ray.progress import silent
from decocdr_ray.protocol import Report
from decocdr_ray.simulation import Stage
from decocdr_ray.summary import RunSummary


@dataclass(frozen=True)
class Product(Method):
    """Without a name it fills `Bench.run`, and its rows are called after the stages."""

    name: str = ""
    settings: Settings | None = None
    domains: tuple[str, ...] | None = None
    share: float = 1.0
    """Of the target's visible pairs of user and item."""
    follows: bool = False
    """Target events alone decide the first step, so other domains, K or ε can share it."""
    stages: tuple[Stage, ...] = ("raw", "cloud", "device")

    def row(self, stage: Stage) -> str:
        return f"{stage}, {self.name}" if self.name else stage

    def leads_workers(self, bench: Bench) -> bool:
        return bench.settings.cluster.workers > 1

    def run(self, bench: Bench, workers: Workers) -> list[Ranking]:
        settings, task = self.settings or bench.settings, self._visible(bench.task)
        run = RunFolder(bench.run.root.draft())
        backend = workers.backend(run)
        first_step = bench.folder / "first-step" if self.follows or not self.name else None
        if not (first_step or "device" in self.stages):  # no report depends on MetaCDR
            settings = changed(settings, {"device.meta_steps": 0, "device.adapt_steps": 0})
        try:
            summary = fit_task(backend, task, run, settings, first_step)
            probe = Probe(run, task.target, task.candidates)
            rankings = [
                self._ranking(stage, backend, probe, run, bench.task, summary)
                for stage in self.stages
            ]
            if not self.name:
                bench.run.root.delete()  # a worker may have died just after this
                run.root.move_to(bench.run.root)
        finally:
            run.root.delete()
        return rankings

    def _visible(self, task: Task) -> Task:
        task = task if self.domains is None else task.with_domains(self.domains)
        events = task.events
        drawn = luck(task.protocol.seed + 3, events["user_id"], events["item_id"])
        usable = drawn.filter((events["domain"] == task.target) & events["positive"])
        kept = (drawn < self.share) | (drawn == usable.min()) | (events["domain"] != task.target)
        return replace(task, events=events.filter(kept))

    def _ranking(
        self,
        stage: Stage,
        backend: Backend,
        probe: Probe,
        run: RunFolder,
        task: Task,
        summary: RunSummary,
    ) -> Ranking:
        settings = Settings(**summary.settings)
        users, k = task.users.to_list(), settings.feedback.slate_size
        # A model that saw only a share of the events doesn't know all that a user has taken.
        lists = (
            make_lists(backend, probe, users, stage, k, silent(""))
            .join(task.seen, on=PAIR, how="anti", maintain_order="left")
            .select(*PAIR, rank=pl.int_range(1, pl.len() + 1).over("user_id"))
        )
        reports = sum(played.reports > 0 for played in summary.rounds) * (stage != "raw")
        each = settings.privacy.report_epsilon
        sees = "target events"
        if reports:
            noise = "exact" if settings.privacy.exact else f"ε = {each:g} each"
            sees += f"; {reports} report{'s' * (reports > 1)} a device, {noise}"
        down = probe.slate_bytes(users[0], k) if stage == "device" else bytes_of_list(task)
        if stage != "raw":
            down += len(VersionFiles(run.cloud, summary.model_version)[DEVICE_FILE])
        up = reports * len(msgspec.json.encode(Report(0, settings.feedback.regions, each)))
        details = {
            "slate_size": k,
            "reports": reports,
            "epsilon": None if reports and settings.privacy.exact else reports * each,
            "no_rounds_because": summary.no_rounds_because,
            "unusable": summary.unusable,
            "aligned": msgspec.to_builtins(summary.aligned),
        }
        return Ranking(self.row(stage), "product", lists, Costs(sees, False, down, up), details)
