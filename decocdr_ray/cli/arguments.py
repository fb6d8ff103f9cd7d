"""Options that several commands share."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decocdr_ray.data.sources import Source

_ADDRESS = "a running Ray cluster; by default $RAY_ADDRESS, or else a private Ray on loopback"


def add_address(command: ArgumentParser) -> None:
    command.add_argument("--address", help=_ADDRESS)


def add_run(command: ArgumentParser) -> None:
    command.add_argument("run", metavar="RUN", help="the folder or URI that `decocdr fit` wrote")


def add_inputs(command: ArgumentParser) -> None:
    inputs = command.add_argument_group(
        "input",
        "A FILE is CSV, TSV, JSON Lines or Parquet, or a folder, pattern or URI of such files. "
        "DOMAIN=FILE stands in for a domain column.",
    )
    for name, columns in (
        ("events", "user_id, item_id, domain; optionally timestamp or position, label or rating"),
        ("items", "item_id, domain and any attributes"),
        ("profiles", "user_id and any attributes that the provider knows"),
    ):
        inputs.add_argument(
            f"--{name}",
            nargs="+",
            action="extend",
            default=[],
            required=name == "events",
            metavar="FILE",
            help=columns,
        )
    inputs.add_argument("--config", metavar="FILE", help="settings in YAML or JSON")


def sources(arguments: list[str]) -> list[Source]:
    from decocdr_ray.data.sources import Source

    return [Source.parse(argument) for argument in arguments]
