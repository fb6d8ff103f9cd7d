"""The whole loop: shard, train the first step, then rounds of reports and the second step."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Callable
from functools import partial

import msgspec
import safetensors.torch

from decocdr_ray.aligned_stages import AlignedStages
from decocdr_ray.backend import Backend, Training
from decocdr_ray.cloud.model import DESCRIPTION_FILE, DEVICE_FILE, SECOND_STEP_FILE, Description
from decocdr_ray.cloud.training import team
from decocdr_ray.cloud.training.first_step import train_first_step
from decocdr_ray.cloud.training.second_step import train_second_step
from decocdr_ray.cloud.versions import VersionFiles, newest_version
from decocdr_ray.config import Settings
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.data.logs import Logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.journal import Journal
from decocdr_ray.layout import SHARDS, CloudFolder, DevicesFolder, RunFolder
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.progress import Progress, Stages
from decocdr_ray.serving.tokens import create_signing_key
from decocdr_ray.simulation import Simulator
from decocdr_ray.summary import RoundSummary, RunSummary


class _Sent(msgspec.Struct):
    reports: int
    unusable: dict[str, int]


def run_loop(
    backend: Backend,
    logs: Logs,
    run: RunFolder,
    settings: Settings,
    seed: int | None,
    stages: Stages,
    journal: Journal | None = None,
) -> RunSummary:
    """Fill `run`. Without a seed, training uses 0 and the devices' noise can't be repeated.

    The stages that `journal` holds are not done again.
    """
    cloud, simulator = run.cloud, Simulator(run, logs.target)
    journal = journal or Journal(cloud, stages)

    def shard(_: Progress) -> ShardSummary:
        data = backend.shard(logs, run)
        _check_kinds(cloud, settings)
        run.devices.noise_seed.write_bytes(_noise_seed(run.devices, seed).encode())
        return data

    def train(
        step: Callable[[CloudFolder, Settings, int, Progress], None], done: Progress
    ) -> float:
        backend.train(
            partial(_afresh, journal.rollback(), partial(step, cloud, settings, seed or 0)), done
        )
        return _trust(cloud)

    def play(number: int, progress: Progress) -> _Sent:
        one = partial(Simulator.play, round_number=number, privacy=settings.privacy)
        calls = [partial(one, shard=shard) for shard in range(SHARDS)]
        reports, unusable = 0, Counter[str]()
        for done, played in enumerate(backend.simulate(simulator, calls), 1):
            reports += played.reports
            unusable.update(played.unusable)
            progress(done / SHARDS)
        return _Sent(reports, unusable)

    data = journal.stage("Sharding the logs", "shards", shard, ShardSummary)
    first_step, second_step = partial(train, train_first_step), partial(train, train_second_step)
    aligned = AlignedStages(backend, run, logs.target, settings, seed or 0)
    aligned.lead(journal, data)
    trust = journal.stage("Training the first step", "first-step", first_step, float)
    aligned.follow(journal, data)

    no_rounds_because = None
    if set(data.events) == {logs.target}:
        no_rounds_because = "the logs have no local domain"
    elif aligned.ties_nothing:
        no_rounds_because = "the target's items have no attributes, and no local domain has a pair"
    elif trust == 0:
        no_rounds_because = "no user has two target items with attributes to learn from"
    rounds, unusable = [], dict[str, int]()
    for number in range(1, 0 if no_rounds_because else settings.feedback.rounds + 1):
        sent = journal.stage(f"Round {number}: devices", "devices", partial(play, number), _Sent)
        if sent.reports:
            trust = journal.stage(f"Round {number}: second step", "second-step", second_step, float)
        rounds.append(RoundSummary(sent.reports, trust))
        unusable = unusable or sent.unusable
    cloud.episodes.delete()
    create_signing_key(cloud)  # last, so that nothing can serve an unfinished run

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
        aligned=aligned.providers,
        rounds=rounds,
        no_rounds_because=no_rounds_because,
        model_version=version,
        seconds=journal.seconds,
        settings=settings.model_dump(),
    )
    summary.save(run)
    return summary


def _afresh(rollback: Callable[[], None], training: Training, progress: Progress) -> None:
    """Workers that died may have published this step's version already."""
    if team.rank() == 0:
        rollback()
    training(progress)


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
