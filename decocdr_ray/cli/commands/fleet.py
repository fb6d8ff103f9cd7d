"""Play a run's simulated users against a live endpoint, each through the real device client."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from decocdr_ray.cli.arguments import add_address, add_run
from decocdr_ray.errors import DecocdrError


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    command.add_argument("--url", required=True, help="serves RUN, and will store the reports")
    for name, kind, meaning in (
        ("devices", int, "most users to play (1000)"),
        ("rounds", int, "of fetching, re-ranking and reporting (2)"),
        ("timeout", float, "seconds to wait for the endpoint (10)"),
        ("retries", int, "of each request (3)"),
    ):
        command.add_argument(f"--{name}", type=kind, default=SUPPRESS, metavar="N", help=meaning)
    command.add_argument("--states", metavar="DIR", help="the devices' files (RUN/devices/live)")
    add_address(command)


def execute(run: str, **options: Any) -> None:
    import numpy as np

    from decocdr_ray.api.fleet import play_fleet
    from decocdr_ray.cli.display import progress_bars

    with progress_bars() as stages:
        tally = play_fleet(run, stages=stages, **options)
    counts = tally.counts
    median, slow = 1000 * np.quantile(tally.seconds, [0.5, 0.99])
    print(
        f"{counts['devices']:,} devices fetched {counts['slates']:,} slates and made "
        f"{counts['reports']:,} reports.\nFetching and re-ranking, with a new device's download "
        f"and adaptation: p50 {median:.0f} ms, p99 {slow:.0f} ms."
    )
    if counts["offline"] or counts["without a slate"] or counts["queued"]:
        raise DecocdrError(
            f"the endpoint didn't always answer: {counts['offline']:,} rounds were played offline, "
            f"{counts['without a slate']:,} devices got no slate, {counts['queued']:,} reports "
            "are still queued"
        )
