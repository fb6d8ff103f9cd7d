"""The options and the messages that the commands of alignment share."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from decocdr_ray.errors import DecocdrError

if TYPE_CHECKING:
    import polars as pl

    from decocdr_ray.api.align_steps import Export

_SETTINGS: dict[str, dict[str, Any]] = {
    "min_visitors": {
        "type": int,
        "help": "export items with at least N visitors, none with over 1/N of an item's events "
        "(5); 1 exports everything, as the paper does",
    },
    "rule": {"choices": ("significance", "paper"), "help": "how pairs are chosen (significance)"},
    "window": {"type": int, "help": "seconds before and after an event of the anchor (600)"},
    "false_discoveries": {
        "type": float,
        "help": "share of false pairs that the test allows (0.05)",
    },
    "lift": {"type": float, "help": "a pair has more lift than this (2)"},
    "support": {"type": int, "help": "paper's rule: an anchor has more events than this (10)"},
    "confidence": {"type": float, "help": "paper's rule: a pair has more than this (0.5)"},
    "dims": {"type": int, "help": "size of a vector (100)"},
    "context": {"type": int, "help": "skip-gram's reach in a user's events (5)"},
    "epochs": {"type": int, "help": "passes of skip-gram (10)"},
    "anchors": {
        "choices": ("weighted", "strongest"),
        "help": "what an item with several anchors copies (weighted)",
    },
}
MINING = ("rule", "window", "false_discoveries", "lift", "support", "confidence")
TRAINING = ("context", "epochs")


def add_events(command: ArgumentParser) -> None:
    command.add_argument(
        "--events",
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="user_id, item_id, domain and timestamp, in any form that fit reads",
    )


def add_options(command: ArgumentParser, out: str, *settings: str) -> None:
    command.add_argument("--out", required=True, metavar=out)
    command.add_argument("--overwrite", action="store_true", help="replace what was written before")
    command.add_argument("--config", metavar="FILE", help="its sections data and alignment count")
    if "epochs" in settings:
        command.add_argument("--seed", type=int, default=0, metavar="N", help="of skip-gram (0)")
    for name in settings:
        option = _SETTINGS[name]
        metavar = None if "choices" in option else "N"
        command.add_argument(_flag(name), metavar=metavar, **option)


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The parsed options as the Python call takes them. An option overrides the config."""
    from pydantic import ValidationError

    from decocdr_ray.alignment.settings import AlignSettings
    from decocdr_ray.config import Settings

    config = Settings.from_file(options["config"]) if options["config"] else None
    stated = {name: options[name] for name in _SETTINGS if options.get(name) is not None}
    try:
        settings = AlignSettings(**(config.alignment.model_dump() if config else {}) | stated)
    except ValidationError as error:
        fault = error.errors()[0]
        raise DecocdrError(f"{_flag(str(fault['loc'][0]))}: {fault['msg']}") from error
    others = {name: options[name] for name in options.keys() - {"config", *_SETTINGS}}
    return others | {"settings": settings, "data": config.data if config else None}


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def describe_export(domain: str, export: Export) -> str:
    return (
        f"The timeline of {domain!r} has {export.events:,} of {export.of_events:,} events "
        f"and {export.items:,} of {export.of_items:,} items."
    )


def print_counted(counted: Mapping[str, int]) -> None:
    for reason, count in counted.items():
        print(f"Counted {count:,} {reason}.")


def warn_of_formulas(rows: pl.DataFrame) -> None:
    """Programs need ids as they were read, so they can't be escaped."""
    ids = (column for column in rows if column.name.endswith(("_id", "_domain")))
    if any(column.str.contains(r"^[=+\-@\t\r]").any() for column in ids):
        print("Some ids begin like formulas: import the pairs into a spreadsheet as text.")
