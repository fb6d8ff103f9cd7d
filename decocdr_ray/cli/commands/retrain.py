"""Train on the logs and the endpoint's feedback. Prints the new version."""

from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_address, add_run


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    command.add_argument("--promote", action="store_true", help="make the new version live")
    command.add_argument("--config", metavar="FILE", help="settings; by default those of the fit")
    command.add_argument("--seed", type=int, default=0, metavar="N", help="0 by default")
    command.add_argument(
        "--despite-erasures", action="store_true", help="publish even if a user is erased meanwhile"
    )
    add_address(command)


def execute(
    run: str,
    promote: bool,
    config: str | None,
    seed: int,
    despite_erasures: bool,
    address: str | None,
) -> None:
    from decocdr_ray.api.run import Run
    from decocdr_ray.cli.display import progress_bars
    from decocdr_ray.config import Settings

    settings = Settings.from_file(config) if config else None
    with progress_bars() as stages:
        version = Run(run).retrain(
            settings=settings,
            seed=seed,
            promote=promote,
            despite_erasures=despite_erasures,
            address=address,
            stages=stages,
        )
    print(version)
