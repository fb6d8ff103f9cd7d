"""The `decocdr` program. Nothing heavy is imported until the arguments have been read."""

import argparse
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from decocdr_ray.cli import commands
from decocdr_ray.errors import DecocdrError


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names from files, in any locale
    try:
        options.pop("execute")(**options)
    except (DecocdrError, OSError) as error:
        sys.exit(f"decocdr: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "decocdr", description="Cross-domain recommendation that leaves local data on the device."
    )
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        command = choices.add_parser(found.name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser
