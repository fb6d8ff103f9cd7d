"""Experiments that only read the lists: one user's (Fig. 6), and everybody's (Fig. 8)."""

import numpy as np
import polars as pl

from decocdr_ray.evaluation.experiments.experiment import Experiment, Outcomes
from decocdr_ray.evaluation.results import Chart, Finding
from decocdr_ray.evaluation.splits import PAIR
from decocdr_ray.evaluation.statistics import Estimate
from decocdr_ray.features.kinds import infer_kinds

_ITEMS = 10
_LETTERS = 90
_CATEGORIES = 8


class Example(Experiment):
    title = "Fig. 6: one user's list, before and after"

    def finding(self, outcomes: Outcomes) -> Finding:
        change = outcomes.values("device") - outcomes.values("raw")
        order = np.argsort(change, kind="stable")
        gained = order[change[order] > 0]
        among = gained if len(gained) else order
        user = pl.col("user_id") == self.task.users[int(among[len(among) // 2])]
        wanted = self.task.truth.filter(user)["item_id"].implode()

        events = self.task.events.filter(user, "positive").reverse()
        in_target = pl.col("domain") == self.task.target
        columns = {
            "newest target items": self._names(events.filter(in_target)),
            "newest local items": self._names(events.filter(~in_target)),
        }
        for stage in ("raw", "device"):
            listed = outcomes.rows[stage].ranking.lists.filter(user).sort("rank")
            names = self._names(listed.with_columns(domain=pl.lit(self.task.target)))
            hits = listed["item_id"].is_in(wanted)
            columns[stage] = ["✔ " * hit + name for hit, name in zip(hits, names, strict=False)]
        text = (
            f"{self.ndcg} rose for {len(gained):,} users, fell for {(change < 0).sum():,} and "
            f"stayed the same for {(change == 0).sum():,}. This is the median user"
            f"{' of those who gained' * bool(len(gained))}; ✔ marks a held-out item. "
            "This shows one person's local items, so share it with care."
        )
        return Finding(self.title, text, lists=columns)

    def _names(self, rows: pl.DataFrame) -> list[str]:
        """Titles, or else categories with ids. A local item's domain goes first."""
        key = ["domain", "item_id"]
        kinds = infer_kinds(self.task.pool.drop("item_id"), self.settings.features.kinds)
        texts = [name for name in kinds if kinds[name] == "text"]
        texts.sort(key=lambda name: name not in ("title", "name"))
        category = [self.bench.category] if self.bench.category else []
        rows = rows.select(key).unique(maintain_order=True).head(_ITEMS)
        rows = rows.join(self.task.items, on=key, how="left", maintain_order="left")
        short_id = pl.concat_str(
            *category, pl.col("item_id").str.tail(12), separator=" · ", ignore_nulls=True
        )
        domain = pl.when(pl.col("domain") != self.task.target).then("domain")
        parts = domain, pl.coalesce(*map(pl.col, texts), short_id).str.head(_LETTERS)
        return (
            rows.select(pl.concat_str(parts, separator=": ", ignore_nulls=True))
            .to_series()
            .to_list()
        )


class Spread(Experiment):
    title = "Fig. 8: spread over categories"

    def finding(self, outcomes: Outcomes) -> Finding:
        if not self.bench.category:
            return Finding(self.title, "Target items have no category; `--category` names one.")
        named = self.task.pool.select("item_id", kind=pl.col(self.bench.category)).drop_nulls()
        lists = {stage: outcomes.rows[stage].ranking.lists for stage in ("device", "raw")}
        shown = lists | {"held out": self.task.truth}
        hits = {stage: each.join(self.task.truth, on=PAIR) for stage, each in lists.items()}
        shown_counts, hit_counts = (
            {
                name: dict(pairs.join(named, on="item_id")["kind"].value_counts().iter_rows())
                for name, pairs in group.items()
            }
            for group in (shown, hits)
        )
        kinds = {kind for counts in shown_counts.values() for kind in counts}
        shares = {name: _shares(counts) for name, counts in shown_counts.items()}
        ranked = sorted(kinds, key=lambda k: (-sum(s.get(k, 0) for s in shares.values()), k))
        labels = ranked[:_CATEGORIES]
        series = {n: [Estimate(s.get(kind, 0)) for kind in labels] for n, s in shares.items()}
        device, raw, truth = (_effective(counts) for counts in shown_counts.values())
        device_hits, raw_hits = (_effective(counts) for counts in hit_counts.values())
        text = (
            f"Counted as equally common categories (the exponential of the entropy), all lists "
            f"together cover {raw:.1f} before and {device:.1f} after; what users went on to "
            f"covers {truth:.1f}. The hits cover {raw_hits:.1f} before and {device_hits:.1f} after."
        )
        title = "The most common categories"
        chart = Chart("dots", title, "share of items", self.bench.category, labels, series)
        return Finding(self.title, text, charts=[chart] if labels else [])


def _shares(counts: dict[str, int]) -> dict[str, float]:
    total = sum(counts.values())
    return {kind: count / total for kind, count in counts.items()}


def _effective(counts: dict[str, int]) -> float:
    shares = np.array(list(_shares(counts).values()))
    return float(np.exp(-shares @ np.log(shares))) if counts else 0.0
