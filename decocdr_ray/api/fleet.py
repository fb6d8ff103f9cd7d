"""A run's simulated users, as real clients of a live endpoint."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from decocdr_ray.api.inputs import PathLike, ray_log
from decocdr_ray.api.run import Run
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location

if TYPE_CHECKING:
    from decocdr_ray.device.live import Tally


def play_fleet(
    run: PathLike,
    *,
    url: str,
    devices: int = 1000,
    rounds: int = 2,
    top: int = 10,
    states: PathLike | None = None,
    timeout: float = 10,
    retries: int = 3,
    address: str | None = None,
    stages: Stages = silent,
) -> Tally:
    """Play the first `devices` users by id against the endpoint at `url`, which serves `run`.

    The endpoint stores their reports as those users' own. `states` is the folder of the devices'
    files, by default `devices/live` in the run.
    """
    import polars as pl

    from decocdr_ray.device.live import LiveFleet, PrivacySettings, Tally
    from decocdr_ray.serving.tokens import mint_token

    if min(devices, rounds, top, timeout) <= 0 or retries < 0:
        raise DecocdrError("devices, rounds, top and timeout must be positive, retries 0 or more")
    summary, folder = Run(run).summary, RunFolder(Location.of(run))
    if not folder.devices.root.exists():
        raise DecocdrError(f"{folder.root}: has no devices/ folder, which a fleet needs")
    if not states and folder.root.in_object_store:
        raise DecocdrError(f"{folder.root}: devices keep SQLite files; name a folder with --states")
    fleet = LiveFleet(
        devices=folder.devices,
        states=Path(states or (folder.devices.root / "live").path).expanduser().absolute(),
        target=summary.target,
        url=url,
        token=partial(mint_token, folder.cloud),
        # A run may have simulated exact feedback, but a real client always randomizes.
        privacy=PrivacySettings(**summary.settings["privacy"] | {"exact": False}),
        k=summary.settings["feedback"]["slate_size"],
        rounds=rounds,
        top=top,
        timeout=timeout,
        retries=retries,
    )
    users = pl.concat(
        folder.devices.events(shard).read_table().select(pl.col("user_id").unique(), shard=shard)
        for shard in range(SHARDS)
    )
    chosen = users.sort("user_id").head(devices)
    # One device goes first, so that a wrong address or key is told before Ray starts.
    tally = fleet.play(chosen["shard"][0], [chosen["user_id"][0]])
    if shards := dict(chosen[1:].group_by("shard").agg("user_id").rows()):
        from decocdr_ray.distributed.live import play_on_ray
        from decocdr_ray.distributed.runtime import ray_session

        progress = stages("Playing the devices")
        with ray_log() as log, ray_session(address, log=log):
            for done, part in enumerate(play_on_ray(fleet, shards), 1):
                tally += part
                progress(done / len(shards))
    return Tally(tally.counts, tally.seconds, tally.lists.sort("user_id", "rank"))
