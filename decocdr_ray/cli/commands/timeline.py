"""Alignment, step 1: export a domain's items and times, with no user."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli import aligning
from decocdr_ray.cli.arguments import sources


def add_arguments(command: ArgumentParser) -> None:
    aligning.add_events(command)
    command.add_argument("--domain", required=True)
    aligning.add_options(command, "FILE", "min_visitors")


def execute(events: list[str], **options: Any) -> None:
    from decocdr_ray.api.align_steps import export_timeline

    export, counted = export_timeline(sources(events), **aligning.keywords(options))
    aligning.print_counted(counted)
    print(aligning.describe_export(options["domain"], export))
