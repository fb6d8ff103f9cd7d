"""Answer recalls and take feedback until interrupted."""

import signal
import sys
from argparse import ArgumentParser
from typing import Any

from decocdr_ray.cli.arguments import add_address, add_run


def add_arguments(command: ArgumentParser) -> None:
    command.epilog = (
        "State is kept in RUN/cloud/state, or in the database at $DECOCDR_DATABASE_URL."
    )
    add_run(command)
    command.add_argument("--port", type=int, default=8000, metavar="N", help="8000 by default")
    command.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to other machines")
    command.add_argument(
        "--include-seen", action="store_true", help="also recall items that the user has used"
    )
    command.add_argument(
        "--filterable", nargs="*", metavar="NAME", help="attributes that filters may name"
    )
    for name, kind, meaning in (
        ("max-k", int, "the largest slate; 500 by default"),
        ("rate", float, "requests a second per user and replica; 5 by default"),
        ("burst", int, "requests that a user may save up; 100 by default"),
        ("min-replicas", int, "1 by default"),
        ("max-replicas", int, "one per CPU by default"),
        ("metrics-port", int, "for Prometheus, whose token is in RUN/cloud/state/ray.token"),
    ):
        command.add_argument(f"--{name}", type=kind, metavar="N", help=meaning)
    add_address(command)


def execute(run: str, **options: Any) -> None:
    from decocdr_ray.api.run import Run

    print("Starting the endpoint...", file=sys.stderr)
    with Run(run).serve(**options) as url:
        print(
            f"Serving {run} at {url}/v1/recall. Ctrl-C stops it.\n"
            "`decocdr token` gives a bearer token, and GET /openapi.json describes the routes.",
            flush=True,
        )
        while True:
            signal.pause()
