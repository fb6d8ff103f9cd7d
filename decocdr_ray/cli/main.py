"""The command's arguments. Nothing heavy is imported until they have been read."""

import argparse
import io
import sys
from collections.abc import Sequence

from decocdr_ray.errors import DecocdrError

_ADDRESS = "a running Ray cluster; by default $RAY_ADDRESS, or else a private Ray on loopback"


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names from files, in any locale
    try:
        from decocdr_ray.cli import commands

        getattr(commands, options.pop("command"))(**options)
    except (DecocdrError, OSError) as error:
        sys.exit(f"decocdr: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _add_inputs(command: argparse.ArgumentParser) -> None:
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "decocdr", description="Cross-domain recommendation that leaves local data on the device."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    fit = command("fit", "Train on logs of several domains and simulate the feedback rounds.")
    _add_inputs(fit)
    fit.add_argument("--target", required=True, metavar="DOMAIN", help="the domain to recommend in")
    fit.add_argument("--out", required=True, metavar="RUN", help="the folder to create")
    fit.add_argument("--seed", type=int, metavar="N", help="makes the whole run repeatable")
    fit.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    fit.add_argument("--address", help=_ADDRESS)

    inspect = command("inspect", "Show what fit would make of the logs, without training.")
    _add_inputs(inspect)
    inspect.add_argument("--target", metavar="DOMAIN", help="the domain to recommend in, if known")

    recommend = command("recommend", "Write ranked lists for some users.")
    recommend.add_argument("run", metavar="RUN")
    recommend.add_argument("--users", required=True, metavar="FILE", help="with a user_id column")
    recommend.add_argument(
        "--stage",
        choices=("raw", "cloud", "device"),
        default="device",
        help="the first step, the slate after feedback, or that slate re-ranked (the default)",
    )
    recommend.add_argument("--top", type=int, default=10, metavar="N", help="items per user (10)")
    recommend.add_argument("--out", required=True, metavar="FILE.csv")
    recommend.add_argument("--address", help=_ADDRESS)

    serve = command("serve", "Answer POST /v1/recall until interrupted.")
    serve.add_argument("run", metavar="RUN")
    serve.add_argument("--port", type=int, default=8000, metavar="N", help="8000 by default")
    serve.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to other machines")
    serve.add_argument("--address", help=_ADDRESS)

    token = command("token", "Print a bearer token for the endpoint.")
    token.add_argument("run", metavar="RUN")
    holder = token.add_mutually_exclusive_group(required=True)
    holder.add_argument("--user", metavar="ID", help="acts for this user only")
    holder.add_argument("--admin", action="store_true", help="acts for every user")

    demo = command("demo", "Run the whole loop on synthetic logs, score it and call the endpoint.")
    demo.add_argument("--out", default="runs/demo", metavar="DIR", help="runs/demo by default")
    return parser
