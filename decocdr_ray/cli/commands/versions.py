"""List, publish, promote or roll back model versions. A running endpoint follows."""

from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_run


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    action = command.add_mutually_exclusive_group()
    action.add_argument("--publish", metavar="OTHER_RUN", help="store its model as a new version")
    action.add_argument("--promote", metavar="VERSION", help="make it live")
    action.add_argument("--rollback", action="store_true", help="return to the one before")


def execute(run: str, publish: str | None, promote: str | None, rollback: bool) -> None:
    from decocdr_ray.api.run import Run

    with Run(run).operate() as operator:
        if publish is not None:
            print(operator.publish(publish))
            return
        if promote is not None:
            operator.promote(promote)
        if rollback:
            operator.roll_back()
        versions = operator.versions()
    for version, origin in versions.origins.items():
        role = {versions.challenger: "challenger", versions.live: "live"}.get(version, "")
        print(f"{version:<6}{origin:<11}{role}".rstrip())
