"""Experiments that run the product again with other settings."""

from typing import Any

from decocdr_ray import presets
from decocdr_ray.evaluation.baselines.choice import slow_baselines
from decocdr_ray.evaluation.checking import changed
from decocdr_ray.evaluation.experiments.experiment import Experiment, Outcomes, judged
from decocdr_ray.evaluation.method import Job
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.results import Chart, Finding
from decocdr_ray.simulation import Stage

_STAGES: tuple[Stage, ...] = ("raw", "cloud", "device")


class Privacy(Experiment):
    title = "What privacy costs"

    def jobs(self) -> list[Job[Any]]:
        return list(self._variants().values())

    def finding(self, outcomes: Outcomes) -> Finding:
        labels, variants = list(self._variants()), self._variants().values()
        silent, *_, exact = (each.row("device") for each in variants)
        text = f"The change in {self.ndcg} of device, step by step:"
        points = [
            f"Re-ranking alone, with no report: {judged(outcomes.gain(silent, 'raw'))}.",
            f"Adding reports as configured: {judged(outcomes.gain('device', silent))}.",
            f"Making them exact, with no privacy: {judged(outcomes.gain(exact, 'device'))}.",
        ]
        series = {
            str(stage): [outcomes.gain(each.row(stage), "raw").difference for each in variants]
            for stage in _STAGES[:0:-1]
        }
        measure = f"change in {self.ndcg} over raw"
        chart = Chart("lines", "Gain by privacy", measure, "each report", labels, series, True)
        return Finding(self.title, text, points, [chart])

    def _variants(self) -> dict[str, Product]:
        changes: dict[str, dict[str, Any]] = {"no report": {"feedback.rounds": 0}}
        for epsilon in (1, 2, 4):
            budget = epsilon * self.settings.feedback.rounds
            changes[f"ε = {epsilon}"] = {
                "privacy.exact": False,
                "privacy.report_epsilon": epsilon,
                "privacy.window_epsilon": budget,
                "privacy.lifetime_epsilon": max(budget, self.settings.privacy.lifetime_epsilon),
            }
        changes["exact"] = {"privacy.exact": True}
        return {
            name: Product(name, settings, follows=True, stages=_STAGES[1:])
            if (settings := changed(self.settings, each)) != self.settings
            else Product()
            for name, each in changes.items()
        }


class Recipe(Experiment):
    title = "The paper's own recipe"

    def jobs(self) -> list[Job[Any]]:
        recipe = presets.paper().model_dump(exclude_unset=True)
        changes = {f"{part}.{key}": recipe[part][key] for part in recipe for key in recipe[part]}
        return [Product("paper's recipe", changed(self.settings, changes))]

    def finding(self, outcomes: Outcomes) -> Finding:
        rows = [f"{stage}, paper's recipe" for stage in _STAGES]
        text = (
            "The same modules with the paper's settings: each device trains from scratch and "
            f"ranks by Eq. 10 alone, and feedback is exact. The change in {self.ndcg}:"
        )
        points = [
            f"Its device over its raw: {judged(outcomes.gain(rows[-1], rows[0]))}.",
            f"This report's device over its device: {judged(outcomes.gain('device', rows[-1]))}.",
        ]
        series = {
            "these settings": list(map(outcomes.mean, _STAGES)),
            "paper's recipe": list(map(outcomes.mean, rows)),
        }
        chart = Chart("lines", "Accuracy by stage", self.ndcg, "stage", list(_STAGES), series)
        return Finding(self.title, text, points, [chart])


class SlateSizes(Experiment):
    """Table 2. The baselines' rows join the report's main table."""

    title = "Table 2: baselines, and the slate's size"
    needs_local_data = False

    def jobs(self) -> list[Job[Any]]:
        return [*self._variants(), *slow_baselines(self.task)]

    def finding(self, outcomes: Outcomes) -> Finding:
        variants = self._variants()
        rows = [each.row("device") for each in variants]
        best = max(
            (b.name for b in slow_baselines(self.task)), key=lambda b: outcomes.mean(b).value
        )
        text = f"The baselines are in the tables below. The change in {self.ndcg}:"
        labels = [each.name or f"K = {self.settings.feedback.slate_size}" for each in variants]
        rivals = {labels[0]: rows[0]} if len(rows) > 1 else {}
        rivals[f"the best of the paper's baselines ({best})"] = best
        points = [
            f"{labels[-1]} over {name}: {judged(outcomes.gain(rows[-1], row))}."
            for name, row in rivals.items()
        ]
        metrics = {self.ndcg: "ndcg", f"Recall@{self.task.protocol.top}": "recall"}
        series = {name: [outcomes.mean(row, metrics[name]) for row in rows] for name in metrics}
        chart = Chart("lines", "Device by K", "accuracy", "items in a slate", labels, series)
        return Finding(self.title, text, points, [chart])

    def _variants(self) -> list[Product]:
        """A slate shorter than the top N would lose by its length alone."""
        return [
            Product(f"K = {k}", settings, follows=True, stages=("device",))
            if settings != self.settings
            else Product()
            for k in (10, 20, 50)
            if k >= self.task.protocol.top
            for settings in [changed(self.settings, {"feedback.slate_size": k})]
        ] or [Product()]


class SampleShares(Experiment):
    """Fig. 5. NaiveRank is MetaRM's first step alone, so it is `raw`, and MetaRM is `cloud`."""

    title = "Fig. 5: MetaRM against NaiveRank"
    _SHARES = (0.1, 0.25, 0.5, 1.0)

    def jobs(self) -> list[Job[Any]]:
        return list(self._variants())

    def finding(self, outcomes: Outcomes) -> Finding:
        rows = {s: [each.row(s) for each in self._variants()] for s in _STAGES[:2]}
        labels = [f"{share:.0%}" for share in self._SHARES]
        points = [
            f"{label} of samples: {judged(outcomes.gain(cloud, raw, 'slate_recall'))}."
            for label, raw, cloud in zip(labels, rows["raw"], rows["cloud"], strict=True)
        ]
        series = {
            name: [outcomes.mean(row, "slate_recall") for row in rows[stage]]
            for name, stage in zip(("NaiveRank", "MetaRM"), rows, strict=True)
        }
        measure = f"recall of a slate of {self.settings.feedback.slate_size}"
        chart = Chart(
            "lines", "Recall by share", measure, "share of target samples", labels, series
        )
        text = "NaiveRank is the first step alone. MetaRM over it, in the slate's recall:"
        return Finding(self.title, text, points, [chart])

    def _variants(self) -> list[Product]:
        return [
            Product(f"{share:.0%} of samples", share=share, stages=_STAGES[:2])
            for share in self._SHARES[:-1]
        ] + [Product()]
