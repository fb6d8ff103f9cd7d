"""Write ranked lists for some users."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from decocdr_ray.cli.arguments import add_address, add_run
from decocdr_ray.errors import DecocdrError

if TYPE_CHECKING:
    from decocdr_ray.simulation import Stage


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    command.add_argument("--users", required=True, metavar="FILE", help="with a user_id column")
    command.add_argument(
        "--stage",
        choices=("raw", "cloud", "device"),
        default="device",
        help="raw: from target events alone; cloud: the slate after the devices' reports; "
        "device (the default): that slate, re-ranked with local events",
    )
    command.add_argument("--top", type=int, default=10, metavar="N", help="items per user (10)")
    command.add_argument(
        "--out", required=True, metavar="FILE.csv", help="gets user_id, item_id, rank, score"
    )
    add_address(command)


def execute(run: str, users: str, stage: "Stage", top: int, out: str, address: str | None) -> None:
    from decocdr_ray.api.run import Run
    from decocdr_ray.cli.display import progress_bars
    from decocdr_ray.data.users import read_user_ids
    from decocdr_ray.destination import check_lasting
    from decocdr_ray.storage import Location

    file = Location.of(out)
    check_lasting(file)
    if file.is_folder() or file == Location.of(users):
        raise DecocdrError(
            f"{out}: is a folder or the file of users; name a new file for the lists"
        )
    fitted = Run(run)
    settings = fitted.summary.settings
    user_ids = read_user_ids(users, settings["data"]["float_ids"])
    with progress_bars() as stages:
        lists = fitted.recommend(user_ids, stage=stage, top=top, address=address, stages=stages)
    file.write_bytes(lists.write_csv().encode())
    print(f"Wrote {lists.height:,} rows for {len(user_ids):,} users to {out} (stage {stage}).")
    if stage != "raw" and top > (k := settings["feedback"]["slate_size"]):
        print(f"A slate has {k} items, so no list is longer than that.")
