"""List, rotate or retire the keys that sign tokens. A running endpoint follows."""

from argparse import ArgumentParser
from datetime import UTC, datetime

from decocdr_ray.cli.arguments import add_run


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    command.add_argument("--rotate", action="store_true", help="sign with a new key from now on")
    command.add_argument(
        "--retire", action="store_true", help="end all tokens from before the last rotation"
    )


def execute(run: str, rotate: bool, retire: bool) -> None:
    from decocdr_ray.api.run import Run

    with Run(run).operate() as operator:
        if rotate:
            operator.rotate_keys()
        if retire:
            operator.retire_keys()
        keys = operator.keys().keys
    for key in keys:
        role = "signs" if key is keys[0] else "retired" if key.retired else "verifies"
        print(f"{key.id}  {datetime.fromtimestamp(key.created, UTC):%Y-%m-%d %H:%M} UTC  {role}")
