"""What each command does with its arguments."""

import signal
import sys

from decocdr_ray import api
from decocdr_ray.data.sources import Source
from decocdr_ray.destination import check_lasting
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location


def fit(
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
    from decocdr_ray.cli.display import describe_run, progress_bars
    from decocdr_ray.config import Settings

    settings = Settings.from_file(config) if config else None
    with progress_bars() as stages:
        run = api.fit(
            _sources(events),
            items=_sources(items),
            profiles=_sources(profiles),
            target=target,
            out=out,
            settings=settings,
            seed=seed,
            overwrite=overwrite,
            address=address,
            stages=stages,
        )
    print(describe_run(run))


def inspect(
    events: list[str], items: list[str], profiles: list[str], target: str | None, config: str | None
) -> None:
    from decocdr_ray.cli.display import describe_inspection
    from decocdr_ray.config import Settings

    inspection = api.inspect(
        _sources(events),
        items=_sources(items),
        profiles=_sources(profiles),
        target=target,
        settings=Settings.from_file(config) if config else None,
    )
    print(describe_inspection(inspection))


def recommend(
    run: str, users: str, stage: "api.Stage", top: int, out: str, address: str | None
) -> None:
    from decocdr_ray.cli.display import progress_bars
    from decocdr_ray.data.users import read_user_ids

    file = Location.of(out)
    check_lasting(file)
    if file.is_folder() or file == Location.of(users):
        raise DecocdrError(
            f"{out}: is a folder or the file of users; name a new file for the lists"
        )
    user_ids = read_user_ids(users)
    with progress_bars() as stages:
        lists = api.Run(run).recommend(
            user_ids, stage=stage, top=top, address=address, stages=stages
        )
    file.write_bytes(lists.write_csv().encode())
    print(f"Wrote {lists.height:,} rows for {len(user_ids):,} users to {out} (stage {stage}).")
    if stage != "raw" and top > (k := api.Run(run).summary.settings["feedback"]["slate_size"]):
        print(f"A slate has {k} items, so no list is longer than that.")


def serve(run: str, host: str, port: int, address: str | None) -> None:
    print("Starting the endpoint...", file=sys.stderr)
    with api.Run(run).serve(host=host, port=port, address=address) as url:
        print(f"Serving {run} at {url}/v1/recall. Ctrl-C stops it.", flush=True)
        while True:
            signal.pause()


def token(run: str, user: str | None, admin: bool) -> None:
    print(api.Run(run).admin_token() if admin else api.Run(run).token(user or ""))


def demo(out: str) -> None:
    from decocdr_ray.cli.demo import run_demo

    run_demo(out)


def _sources(arguments: list[str]) -> list[Source]:
    return [Source.parse(argument) for argument in arguments]
