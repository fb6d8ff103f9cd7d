"""What `evaluate`, `experiment`, `sweep` and `audit` share."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from decocdr_ray.cli.arguments import add_address, add_inputs, sources

CUT: dict[str, Any] = {
    "choices": ("time", "order", "domain-order", "last", "random"),
    "help": "by default one moment; without times, each user's order; without that, at random",
}


def add_task(command: ArgumentParser) -> None:
    add_inputs(command)
    command.add_argument("--target", required=True, metavar="DOMAIN", help="the domain to score")
    command.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    add_address(command)
    add = command.add_argument_group("protocol", argument_default=SUPPRESS).add_argument
    add("--cut", **CUT)
    add("--held-out", type=float, metavar="SHARE", help="of the target's events (0.2)")
    add("--thin", action="store_true", help="make a third of the users cold, and a third sparse")
    add("--candidates", choices=("pool", "sampled", "impressions"), help="what is ranked (pool)")
    add("--negatives", type=int, metavar="N", help="sampled candidates per user (100)")
    add("--top", type=int, metavar="N", help="of Recall@N and NDCG@N (10)")
    add("--users", type=int, metavar="N", help="most users to score (20,000)")
    add("--seed", type=int, metavar="N", help="of the split, the methods and the noise (0)")


def add_report(command: ArgumentParser) -> None:
    add_task(command)
    add = command.add_argument_group("report", argument_default=SUPPRESS).add_argument
    add("--truth", metavar="FILE", help="held-out user_id, item_id, in place of a cut")
    add("--trials", type=int, metavar="N", help="most settings that a baseline tries (6)")
    add("--category", metavar="COLUMN", help="for diversity; by default the first category")
    add("--overwrite", action="store_true", help="replace the report in DIR")


def keywords(config: str | None, **options: Any) -> dict[str, Any]:
    """The command's options as those of the Python call."""
    from decocdr_ray.config import Settings

    files = {name: sources(options[name]) for name in ("events", "items", "profiles")}
    return options | files | {"settings": Settings.from_file(config) if config else None}


def write_report(options: dict[str, Any], told: list[str]) -> None:
    """Prints the answer, and the findings of the experiments in `told`."""
    from decocdr_ray.api.evaluation import evaluate
    from decocdr_ray.cli.display import progress_bars

    with progress_bars() as stages:
        results = evaluate(**keywords(**options), stages=stages)
    found = (finding for name, finding in results.experiments.items() if name in told)
    print_lines(
        *results.answer,
        *(line for each in found for line in (f"{each.title}. {each.text}", *each.points)),
        *(note for note in results.notes if note.startswith(("Left out", "Warning", "Not run"))),
        f"Protocol: {results.protocol}.",
        f"Wrote report.html and metrics.json to {options['out']}.",
    )


def print_lines(*lines: str) -> None:
    from decocdr_ray.cli.display import printable

    print("\n".join(map(printable, lines)))
