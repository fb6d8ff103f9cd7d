"""The paper's open question: which local domains are worth having (its Fig. 7, offline)."""

from typing import Any

from decocdr_ray.evaluation.experiments.experiment import Experiment, Outcomes
from decocdr_ray.evaluation.method import Job
from decocdr_ray.evaluation.product import Product
from decocdr_ray.evaluation.results import Chart, Finding, Table
from decocdr_ray.evaluation.statistics import in_words

_MOST = 8


class Domains(Experiment):
    """They are added by size: an order chosen by score would flatter the first ones."""

    title = "Which local domains are worth having"

    def jobs(self) -> list[Job[Any]]:
        return [each for pair in self._steps() for each in pair if each.name]

    def finding(self, outcomes: Outcomes) -> Finding:
        names = self.task.local_domains[:_MOST]
        singles, growing = (
            [each.row("device") for each in side] for side in zip(*self._steps(), strict=True)
        )
        alone = [outcomes.gain(row, "raw") for row in singles]
        added = list(map(outcomes.gain, growing, ["raw", *growing]))

        def listed(gains: list, verdict: str) -> str:
            chosen = (name for name, g in zip(names, gains, strict=True) if g.verdict == verdict)
            return ", ".join(f"“{name}”" for name in chosen) or "none"

        text = "The domains whose effect is beyond noise:"
        if len(names) < len(self.task.local_domains):
            text = f"Only the {_MOST} largest were tried. {text}"
        points = [
            f"A gain by themselves: {listed(alone, 'gain')}.",
            f"A gain on top of all larger domains: {listed(added, 'gain')}.",
            f"A loss on top of all larger domains: {listed(added, 'loss')}.",
        ]
        chart = Chart(
            "dots",
            "Gain of each local domain, the largest first",
            f"change in {self.ndcg}",
            "domain",
            names,
            {
                "alone, over raw": [each.difference for each in alone],
                "added to those above": [each.difference for each in added],
            },
            zero_line=True,
        )
        rows = [
            [name, in_words(single), in_words(step), f"{outcomes.mean(row).value:.4f}"]
            for name, single, step, row in zip(names, alone, added, growing, strict=True)
        ]
        header = ["domain", *chart.series, f"{self.ndcg} so far"]
        return Finding(self.title, text, points, [chart], [Table("Gain by domain", header, rows)])

    def _steps(self) -> list[tuple[Product, Product]]:
        """Per domain: the product with it alone, and with it and all larger ones."""
        names = self.task.local_domains

        def using(domains: list[str]) -> Product:
            if domains == names:
                return Product()
            name = f"{'only' if len(domains) == 1 else 'up to'} {domains[-1]}"
            return Product(name, domains=tuple(domains), follows=True, stages=("device",))

        return [(using([name]), using(names[: n + 1])) for n, name in enumerate(names[:_MOST])]
