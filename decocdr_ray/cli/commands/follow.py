"""Alignment, step 4: train a follower's item vectors in the anchor's space."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli import aligning
from decocdr_ray.cli.arguments import sources


def add_arguments(command: ArgumentParser) -> None:
    aligning.add_events(command)
    command.add_argument("--domain", required=True)
    command.add_argument("--pairs", required=True, metavar="FILE", help="from `decocdr mine`")
    command.add_argument(
        "--anchor-vectors", required=True, metavar="FILE", help="from `decocdr anchor`"
    )
    aligning.add_options(command, "FILE.parquet", *aligning.TRAINING, "anchors")


def execute(events: list[str], **options: Any) -> None:
    from decocdr_ray.api.align_steps import follow

    vectors = follow(sources(events), **aligning.keywords(options))
    print(f"Vectors written to {options['out']}: {len(vectors.item_ids):,}.")
