"""Measure what a curious provider could learn from reports and clicks, and at what gain."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from decocdr_ray.cli.arguments import add_inputs
from decocdr_ray.cli.evaluating import CUT, keywords, print_lines


def add_arguments(command: ArgumentParser) -> None:
    add_inputs(command)
    command.add_argument(
        "--target", required=True, metavar="DOMAIN", help="the domain to recommend in"
    )
    command.add_argument("--out", required=True, metavar="DIR", help="for audit.html, audit.json")
    command.add_argument(
        "--trait",
        dest="traits",
        action="append",
        default=[],
        metavar="COLUMN",
        help="an attribute of local items to guess; by default the area and the first category",
    )
    command.add_argument(
        "--epsilons",
        nargs="*",
        type=float,
        default=SUPPRESS,
        metavar="E",
        help="to try beside that of the settings (1 2 8)",
    )
    command.add_argument("--cut", **CUT)
    command.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of the split and the noise (0)"
    )
    command.add_argument("--overwrite", action="store_true", help="replace the audit in DIR")
    command.add_argument(
        "--address", help="a running Ray cluster; by default $RAY_ADDRESS, or else no Ray"
    )


def execute(**options: Any) -> None:
    from decocdr_ray.api.auditing import audit
    from decocdr_ray.cli.display import progress_bars

    with progress_bars() as stages:
        found = audit(**keywords(**options), stages=stages)

    from decocdr_ray.evaluation.audit.results import findings, table

    rows = table(found)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    print_lines(*lines, "", *findings(found), f"The plots are in {options['out']}/audit.html.")
