"""Find out whether local data pays on these logs, beside baselines, and write a report."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli.evaluating import add_report, write_report
from decocdr_ray.evaluation.experiments.names import DEFAULT_EXPERIMENTS, EXPERIMENTS


def add_arguments(command: ArgumentParser) -> None:
    add_report(command)
    command.add_argument(
        "--slow", action="store_true", help="add LR, MMoE, SAMN, CoNet, FedCT and FedCDR"
    )
    command.add_argument(
        "--experiments",
        nargs="*",
        choices=EXPERIMENTS,
        default=DEFAULT_EXPERIMENTS,
        metavar="NAME",
        help=f"as in `decocdr experiment`, or none; by default {' '.join(DEFAULT_EXPERIMENTS)}",
    )


def execute(**options: Any) -> None:
    write_report(options, told=[])
