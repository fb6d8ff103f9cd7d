"""Align the item vectors of domains from their anonymous timelines: all steps on one log."""

from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli import aligning
from decocdr_ray.cli.arguments import add_address, sources


def add_arguments(command: ArgumentParser) -> None:
    aligning.add_events(command)
    command.add_argument("--anchor", required=True, metavar="DOMAIN", help="its vectors stay fixed")
    command.add_argument(
        "--follower",
        nargs="+",
        action="extend",
        required=True,
        metavar="DOMAIN",
        help="the domains to train in the anchor's space",
    )
    settings = "min_visitors", *aligning.MINING, "dims", *aligning.TRAINING, "anchors"
    aligning.add_options(command, "DIR", *settings)
    add_address(command)


def execute(events: list[str], **options: Any) -> None:
    from decocdr_ray.api.aligning import align
    from decocdr_ray.cli.display import progress_bars

    with progress_bars() as stages:
        result = align(sources(events), stages=stages, **aligning.keywords(options))
    aligning.print_counted(result.counted)
    for domain, export in result.exports.items():
        print(aligning.describe_export(domain, export))
    for domain in options["follower"]:
        if reason := result.no_pair_because.get(domain):
            print(f"Found no pair for {domain!r}, so it has no vectors: {reason}.")
        else:
            pairs = result.pairs.filter(follower_domain=domain).height
            print(f"Pairs found for {domain!r}: {pairs:,}.")
    print(f"Wrote pairs.csv, vectors.parquet and alignment.json to {options['out']}.")
    aligning.warn_of_formulas(result.pairs)
