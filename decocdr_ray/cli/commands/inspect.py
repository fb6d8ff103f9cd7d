"""Show what fit would make of the logs, without training."""

from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_inputs, sources


def add_arguments(command: ArgumentParser) -> None:
    add_inputs(command)
    command.add_argument("--target", metavar="DOMAIN", help="the domain to recommend in, if known")


def execute(
    events: list[str], items: list[str], profiles: list[str], target: str | None, config: str | None
) -> None:
    from decocdr_ray.api.fitting import inspect
    from decocdr_ray.cli.display import describe_inspection
    from decocdr_ray.config import Settings

    inspection = inspect(
        sources(events),
        items=sources(items),
        profiles=sources(profiles),
        target=target,
        settings=Settings.from_file(config) if config else None,
    )
    print(describe_inspection(inspection))
