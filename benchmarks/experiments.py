"""The paper's experiments on task folders, through `decocdr_ray.evaluate`.

    python benchmarks/experiments.py TASK... --out DIR [--experiments table2 fig5]

It leaves a report per task in DIR, and prints the findings, Table 2 and the wall time.
"""

import argparse
import time
from pathlib import Path

from accuracy import print_table
from tasks import Task

from decocdr_ray.api.evaluation import evaluate
from decocdr_ray.evaluation.experiments.names import EXPERIMENTS
from decocdr_ray.evaluation.results import Results


def print_comparison(found: dict[str, Results]) -> None:
    def cell(results: Results, method: str) -> str:
        if method not in results.methods:
            return ""
        own = results.methods[method].slices["all"]
        gauc = f"{own.gauc.value:.3f}" if results.lists_whole_slates(method) else "-"
        return f"{gauc} / {own.recall.value:.4f} / {own.ndcg.value:.4f}"

    methods = dict.fromkeys(name for results in found.values() for name in results.compared)
    print("GAUC / Recall@10 / NDCG@10; a shorter slate has no GAUC that would compare\n")
    print_table(
        ["method", *found],
        *([name, *(cell(results, name) for results in found.values())] for name in methods),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path, metavar="TASK")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--experiments", nargs="*", default=list(EXPERIMENTS))
    options = parser.parse_args()

    found = {}
    for task in map(Task, options.tasks):
        name, started = task.folder.name, time.monotonic()
        found[name] = results = evaluate(
            task.file("events"),
            items=task.file("items"),
            truth=task.file("truth"),
            target=task.target,
            out=options.out / name,
            experiments=options.experiments,
            overwrite=True,
        )
        print(f"## {name}, {time.monotonic() - started:.0f} s\n", *results.answer, "", sep="\n")
        for finding in results.experiments.values():
            print(f"{finding.title}. {finding.text}", *finding.points, sep="\n- ", end="\n\n")
    print_comparison(found)


if __name__ == "__main__":
    main()
