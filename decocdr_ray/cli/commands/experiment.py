"""Run experiments of the paper on these logs, and write a report."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli.evaluating import add_report, write_report
from decocdr_ray.evaluation.experiments.names import EXPERIMENTS


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "experiments",
        nargs="+",
        choices=EXPERIMENTS,
        metavar="NAME",
        help="; ".join(f"{name}: {question}" for name, question in EXPERIMENTS.items()),
    )
    add_report(command)


def execute(**options: Any) -> None:
    write_report(options, told=options["experiments"])
