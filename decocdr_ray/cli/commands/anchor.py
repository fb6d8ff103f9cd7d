"""Alignment, step 3: train the anchor's item vectors."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli import aligning
from decocdr_ray.cli.arguments import sources


def add_arguments(command: ArgumentParser) -> None:
    aligning.add_events(command)
    command.add_argument("--domain", required=True)
    command.add_argument(
        "--pairs", metavar="FILE", help="write only the paired items, which a follower needs"
    )
    aligning.add_options(command, "FILE.parquet", "dims", *aligning.TRAINING)


def execute(events: list[str], **options: Any) -> None:
    from decocdr_ray.api.align_steps import train_anchor

    vectors = train_anchor(sources(events), **aligning.keywords(options))
    print(f"Vectors written to {options['out']}: {len(vectors.item_ids):,}.")
