"""Print a bearer token for the endpoint."""

from argparse import ArgumentParser


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("run", metavar="RUN")
    holder = command.add_mutually_exclusive_group(required=True)
    holder.add_argument("--user", metavar="ID", help="acts for this user only")
    holder.add_argument("--admin", action="store_true", help="acts for every user")


def execute(run: str, user: str | None, admin: bool) -> None:
    from decocdr_ray.api.run import Run

    print(Run(run).admin_token() if admin else Run(run).token(user or ""))
