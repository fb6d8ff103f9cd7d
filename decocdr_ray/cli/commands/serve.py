"""Answer POST /v1/recall until interrupted."""

import signal
import sys
from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_address


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("run", metavar="RUN")
    command.add_argument("--port", type=int, default=8000, metavar="N", help="8000 by default")
    command.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to other machines")
    add_address(command)


def execute(run: str, host: str, port: int, address: str | None) -> None:
    from decocdr_ray.api.run import Run

    print("Starting the endpoint...", file=sys.stderr)
    with Run(run).serve(host=host, port=port, address=address) as url:
        print(f"Serving {run} at {url}/v1/recall. Ctrl-C stops it.", flush=True)
        while True:
            signal.pause()
