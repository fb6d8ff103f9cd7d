"""The whole loop: shard, train the first step, then rounds of reports and the second step."""

import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import safetensors.torch

from decocdr_ray.backend import Backend
from decocdr_ray.cloud.model import DESCRIPTION_FILE, DEVICE_FILE, SECOND_STEP_FILE, Description
from decocdr_ray.cloud.training.first_step import train_first_step
from decocdr_ray.cloud.training.second_step import train_second_step
from decocdr_ray.cloud.versions import VersionFiles, newest_version
from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, CloudFolder, DevicesFolder, RunFolder
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.progress import Progress, Stages
from decocdr_ray.serving.tokens import create_signing_key
from decocdr_ray.simulation import Simulator
from decocdr_ray.summary import RoundSummary, RunSummary


def run_loop(
    backend: Backend,
    logs: Logs,
    run: RunFolder,
    settings: Settings,
    seed: int | None,
    stages: Stages,
) -> RunSummary:
    """Fill `run`. Without a seed, training uses 0 and the devices' noise can't be repeated."""
    seconds: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[Progress]:
        started, progress = time.monotonic(), stages(name)
        yield progress
        progress(1)
        seconds[name] = round(time.monotonic() - started, 1)

    cloud = run.cloud
    with stage("Sharding the logs"):
        data = backend.shard(logs, run)
    _check_kinds(cloud, settings)
    with stage("Training the first step") as progress:
        backend.train(partial(train_first_step, cloud, settings, seed or 0), progress)
    create_signing_key(cloud)
    run.devices.noise_seed.write_bytes(_noise_seed(run.devices, seed).encode())

    no_rounds_because = None
    if set(data.events) == {logs.target}:
        no_rounds_because = "the logs have no local domain"
    elif _trust(cloud) == 0:
        no_rounds_because = "no user has two target items with attributes to learn from"
    rounds = []
    unusable: Counter[str] = Counter()
    for number in range(1, 0 if no_rounds_because else settings.feedback.rounds + 1):
        reports, unusable = 0, Counter()
        with stage(f"Round {number}: devices") as progress:
            play = partial(Simulator.play, round_number=number, privacy=settings.privacy)
            calls = [partial(play, shard=shard) for shard in range(SHARDS)]
            for done, played in enumerate(backend.simulate(Simulator(run, logs.target), calls), 1):
                reports += played.reports
                unusable.update(played.unusable)
                progress(done / SHARDS)
        if reports:
            with stage(f"Round {number}: second step") as progress:
                backend.train(partial(train_second_step, cloud, settings, seed or 0), progress)
        rounds.append(RoundSummary(reports, _trust(cloud)))
    cloud.episodes.delete()

    version = newest_version(cloud)
    files = VersionFiles(cloud, version)
    description = Description.from_bytes(files[DESCRIPTION_FILE])
    item_space = SharedModel.from_bytes(files[DEVICE_FILE]).space
    summary = RunSummary(
        target=logs.target,
        data=data,
        clock=description.clock.kind,
        item_kinds=dict(item_space.kinds),
        profile_kinds=dict(description.profile_space.kinds),
        unreadable=description.unreadable,
        unusable=dict(sorted(unusable.items())),
        rounds=rounds,
        no_rounds_because=no_rounds_because,
        model_version=version,
        seconds=seconds,
        settings=settings.model_dump(),
    )
    summary.save(run)
    return summary


def _noise_seed(devices: DevicesFolder, seed: int | None) -> str:
    """The cloud knows `seed`, so repeatable noise must also depend on what it doesn't know."""
    if seed is None:
        return secrets.token_hex()
    digest = hashlib.sha256(str(seed).encode())
    for shard in range(SHARDS):
        digest.update(devices.events(shard).read_bytes())
    return digest.hexdigest()


def _check_kinds(cloud: CloudFolder, settings: Settings) -> None:
    columns = {*cloud.items.read_columns(), *cloud.profiles.read_columns()} - {"item_id", "user_id"}
    if unknown := sorted(set(settings.features.kinds) - columns):
        raise DecocdrError(
            f"features.kinds names {unknown[0]!r}, but the attributes of target items and "
            f"profiles are: {', '.join(sorted(columns)) or 'none'}"
        )


def _trust(cloud: CloudFolder) -> float:
    weights = VersionFiles(cloud, newest_version(cloud))[SECOND_STEP_FILE]
    return round(float(safetensors.torch.load(weights)["trust"]), 4)
