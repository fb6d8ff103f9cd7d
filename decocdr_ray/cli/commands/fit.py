"""Train on logs of several domains and simulate the feedback rounds."""

import sys
from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_address, add_inputs, sources
from decocdr_ray.errors import DecocdrError


def add_arguments(command: ArgumentParser) -> None:
    add_inputs(command)
    command.add_argument(
        "--target",
        required=True,
        metavar="DOMAIN",
        help="the domain to recommend in; others are local",
    )
    command.add_argument("--out", required=True, metavar="RUN", help="a new folder or URI")
    command.add_argument(
        "--seed", type=int, metavar="N", help="makes the whole run repeatable on CPUs"
    )
    command.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    command.add_argument(
        "--until",
        choices=("shards", "first-step", "devices", "second-step"),
        help="pause after this stage; the same fit goes on from there, as after any interruption",
    )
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
    until: str | None,
    address: str | None,
) -> None:
    from decocdr_ray.api.fitting import fit
    from decocdr_ray.cli.display import describe_run, progress_bars
    from decocdr_ray.config import Settings
    from decocdr_ray.journal import Paused

    settings = Settings.from_file(config) if config else None
    try:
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
                until=until,
                address=address,
                stages=stages,
            )
    except Paused as pause:
        print(pause, *pause.__notes__, sep="\n")
    except (DecocdrError, OSError, KeyboardInterrupt, SystemExit) as error:
        for note in getattr(error, "__notes__", ()):  # these end the program without a traceback
            print(note, file=sys.stderr)
        raise
    else:
        print(describe_run(run))
