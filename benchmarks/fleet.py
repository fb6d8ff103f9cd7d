"""The fleet beside one device per actor call, as federated simulators play them. Synthetic logs.

python benchmarks/fleet.py --users 16000

Both run on the same warm actors, with the same model and code. A device reads its events, gets a
slate, adapts and makes a report. The fleet also reads its shards and writes states and reports;
the peer's actors hold their shard in memory, and store nothing. CPU seconds are those of the
driver and the actors. The cloud's recall is also timed apart, because it is no work of a device's.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from decocdr_ray.backend import InProcess
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.device import reranking
from decocdr_ray.device.cohort import DeviceLogs
from decocdr_ray.device.reports import make_reports
from decocdr_ray.distributed.fleet import Fleet, fleet_size
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.distributed.runtime import ray_session
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.progress import silent
from decocdr_ray.simulation import Simulator
from decocdr_ray.storage import Location

# The model has its usual size. How long it has trained changes no cost of a device.
SETTINGS = Settings(
    retrieval={"epochs": 0.5},
    ranking={"cuts": 1, "episodes": 500, "steps": 50},
    device={"meta_steps": 5},
    feedback={"rounds": 0, "steps": 10},
)


class TimedRecaller(Recaller):
    seconds = 0.0

    def recall(self, *arguments: Any, **named: Any) -> Any:
        started = time.process_time()
        slates = super().recall(*arguments, **named)
        self.seconds += time.process_time() - started
        return slates


class Player(Simulator):
    def __reduce__(self) -> tuple:
        return Player, (self._run, self._target)

    def shard(self, shard: int) -> int:
        self._run.devices.states(shard).delete()
        self._run.cloud.simulated_reports(shard).delete()
        return self.play(shard, 1, SETTINGS.privacy).reports

    def device(self, number: int) -> int:
        users, devices = self._held
        user_id, events, items = devices[number % len(devices)]
        recaller, shared = self._timed, self._timed.model.shared
        logs = DeviceLogs(pl.Series([user_id]), events, items, self._target, shared.space)
        ((_, cohort),) = logs.cohorts(1)
        slates = recaller.recall(users, [user_id], SETTINGS.feedback.slate_size)
        reranking.adapt(shared, cohort, slates)
        noises = [random.Random(user_id)]
        return len(make_reports(shared.regions, cohort, [Ledger()], noises, SETTINGS.privacy, 0))

    def timed(self, method: str, number: int) -> tuple[int, float, float]:
        """Devices, CPU seconds since this actor's last call ended, and the recall's among them."""
        self._timed.seconds, before = 0.0, getattr(self, "_ended", time.process_time())
        devices = getattr(self, method)(number)
        self._ended = time.process_time()
        return devices, self._ended - before, self._timed.seconds

    def _newest(self) -> Recaller:
        return self._timed

    @cached_property
    def _timed(self) -> TimedRecaller:
        recaller = super()._newest()
        return TimedRecaller(recaller.model, recaller.version)

    @cached_property
    def _held(self) -> tuple[Any, list[tuple[str, pl.DataFrame, pl.DataFrame]]]:
        items, events = self._run.devices.items.read_table(), self._run.devices.events(0)
        devices = [
            (own["user_id"][0], own, items.join(own, ["domain", "item_id"], "semi"))
            for own in events.read_table().partition_by("user_id")[:200]
        ]
        return self._users(0, reports=False), devices


def measure(fleet: Fleet[Player], method: str, numbers: Sequence[int]) -> tuple[float, ...]:
    """Devices, wall seconds, CPU seconds, and the recall's CPU seconds."""
    calls: list[Callable] = [partial(Player.timed, method=method, number=n) for n in numbers]
    wall, driver = time.perf_counter(), time.process_time()
    devices, cpu, recall = map(sum, zip(*fleet.map(calls), strict=True))
    return devices, time.perf_counter() - wall, cpu + time.process_time() - driver, recall


def fit(folder: Path, users: int, items: int) -> Player:
    use_one_thread()
    made, run = write_synthetic_logs(folder, users=users, items=items), Location.of(folder / "run")
    logs = Logs([str(made.events)], [str(made.items)], [str(made.profiles)], made.target)
    run_loop(InProcess(), logs, RunFolder(run), SETTINGS, 0, silent)
    return Player(RunFolder(run), made.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=16_000)
    parser.add_argument("--items", type=int, default=5000, help="in each of three domains")
    parser.add_argument("--calls", type=int, default=600, help="of one device each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        player = fit(Path(name), options.users, options.items)
        with (
            ray_session("local", log=Path(name) / "ray.log"),
            closing(Fleet(player, actors := fleet_size(None, SHARDS))) as fleet,
        ):
            measure(fleet, "shard", range(actors))
            measure(fleet, "device", range(50 * actors))
            figures = {
                "the fleet": measure(fleet, "shard", range(SHARDS)),
                "one device per call": measure(fleet, "device", range(options.calls)),
            }
    print("| method | devices a second | a CPU second | a CPU second without the recall |")
    print("|---|---|---|---|")
    rates = {
        method: (devices / wall, devices / cpu, devices / (cpu - recall))
        for method, (devices, wall, cpu, recall) in figures.items()
    }
    for method, own in rates.items():
        print(f"| {method} | {' | '.join(f'{rate:,.0f}' for rate in own)} |")
    print(f"| ratio | {' | '.join(f'{a / b:.1f}' for a, b in zip(*rates.values(), strict=True))} |")


if __name__ == "__main__":
    # By its name, or Ray would send this file's classes along with every call.
    import_module("fleet").main()
