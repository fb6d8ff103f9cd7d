"""Alignment, step 2: find the pairs of items that two timelines use together."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli import aligning
from decocdr_ray.cli.arguments import add_address


def add_arguments(command: ArgumentParser) -> None:
    for side in ("anchor", "follower"):
        command.add_argument(
            f"--{side}", required=True, metavar="FILE", help=f"the {side}'s item_id and timestamp"
        )
    aligning.add_options(command, "FILE", *aligning.MINING)
    add_address(command)


def execute(**options: Any) -> None:
    from decocdr_ray.api.align_steps import mine

    mined = mine(**aligning.keywords(options))
    if mined.no_pair_because:
        print(f"Found no pair: {mined.no_pair_because}.")
    print(f"Pairs written to {options['out']}: {mined.pairs.height:,}.")
    aligning.warn_of_formulas(mined.pairs)
