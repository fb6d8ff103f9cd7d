"""Train on logs of several domains and simulate the feedback rounds."""

from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_address, add_inputs, sources


def add_arguments(command: ArgumentParser) -> None:
    add_inputs(command)
    command.add_argument(
        "--target", required=True, metavar="DOMAIN", help="the domain to recommend in"
    )
    command.add_argument("--out", required=True, metavar="RUN", help="the folder to create")
    command.add_argument("--seed", type=int, metavar="N", help="makes the whole run repeatable")
    command.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    add_address(command)


def execute(
    events: list[str],
    items: list[str],
    profiles: list[str],
    target: str,
    out: str,
    config: str | None,
    seed: int | None,
    overwrite: bool,
    address: str | None,
) -> None:
    from decocdr_ray.api.fitting import fit
    from decocdr_ray.cli.display import describe_run, progress_bars
    from decocdr_ray.config import Settings

    settings = Settings.from_file(config) if config else None
    with progress_bars() as stages:
        run = fit(
            sources(events),
            items=sources(items),
            profiles=sources(profiles),
            target=target,
            out=out,
            settings=settings,
            seed=seed,
            overwrite=overwrite,
            address=address,
            stages=stages,
        )
    print(describe_run(run))
