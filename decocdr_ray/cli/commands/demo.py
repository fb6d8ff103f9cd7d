"""Run the whole loop on synthetic logs, score it and call the endpoint."""

from argparse import ArgumentParser


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("--out", default="runs/demo", metavar="DIR", help="runs/demo by default")


def execute(out: str) -> None:
    from decocdr_ray.cli.demo import run_demo

    run_demo(out)
