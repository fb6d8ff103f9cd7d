"""The `decocdr` program. Nothing heavy is imported until the arguments have been read."""

import argparse
import atexit
import gc
import io
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module

from decocdr_ray import __version__
from decocdr_ray.cli import commands
from decocdr_ray.errors import DecocdrError


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = vars(make_parser().parse_args(arguments or ["--help"]))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names from files, in any locale
    atexit.register(gc.freeze)  # spares the exit a search of all of torch's objects for cycles
    try:
        options.pop("execute")(**options)
    except (DecocdrError, OSError) as error:
        sys.exit(f"decocdr: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "decocdr",
        description="Cross-domain recommendation that leaves local data on the device.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"decocdr {__version__}")
    choices = parser.add_subparsers(
        required=True, metavar="COMMAND", help="one of those below; each has its own --help"
    )
    lines = []
    for group, names in commands.GROUPS.items():
        lines += ["", f"{group}:"]
        for name in names:
            module = import_module(f"{commands.__name__}.{name}")
            command = choices.add_parser(name, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(execute=module.execute)
            lines += textwrap.wrap(f"  {name:<12}{module.__doc__}", 79, subsequent_indent=" " * 14)
    parser.epilog = "\n".join(lines[1:])
    return parser
