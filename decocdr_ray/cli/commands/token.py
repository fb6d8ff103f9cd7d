"""Print a bearer token for the endpoint."""

from argparse import ArgumentParser
from datetime import timedelta

from decocdr_ray.cli.arguments import add_run
from decocdr_ray.errors import DecocdrError


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    holder = command.add_mutually_exclusive_group(required=True)
    holder.add_argument("--user", metavar="ID", help="acts for this user only")
    holder.add_argument("--admin", action="store_true", help="acts for every user, and operates")
    command.add_argument(
        "--days", type=float, default=1, metavar="N", help="until it expires; 1 by default"
    )


def execute(run: str, user: str | None, admin: bool, days: float) -> None:
    from decocdr_ray.api.run import Run

    if not 0 < days <= 366:
        raise DecocdrError(f"a token lasts more than 0 and at most 366 days, not {days:g}")
    lifetime = timedelta(days)
    print(Run(run).admin_token(lifetime) if admin else Run(run).token(user or "", lifetime))
