"""An interrupted fit, without Ray: what it takes up again, and what it never does."""

import os
import shutil
from dataclasses import replace

import pytest

from decocdr_ray import DecocdrError, Run, fingerprint, lease
from decocdr_ray.backend import InProcess
from decocdr_ray.data.logs import Logs
from decocdr_ray.destination import new_run
from decocdr_ray.journal import Journal, Paused
from decocdr_ray.layout import CloudFolder
from decocdr_ray.loop import run_loop
from decocdr_ray.progress import silent
from decocdr_ray.storage import Location


class Interrupted(InProcess):
    """Each stage is cut off once, at the worst moment: after its work and before its record."""

    def __init__(self):
        self.calls = []

    def shard(self, logs, run):
        summary = super().shard(logs, run)
        self._every_other_time("shard")
        return summary

    def train(self, training, progress):
        if len(self.calls) == 7:  # as when a worker dies just after it has published
            super().train(training, progress)
        super().train(training, progress)
        self._every_other_time("train")

    def simulate(self, simulator, calls):
        yield from super().simulate(simulator, calls[:9])
        self._every_other_time("simulate")
        yield from super().simulate(simulator, calls[9:])

    def _every_other_time(self, name):
        self.calls.append(name)
        if len(self.calls) % 2:
            raise KeyboardInterrupt


@pytest.fixture
def logs(synthetic):
    files = (synthetic.events, synthetic.items, synthetic.profiles)
    return Logs(*([str(file)] for file in files), synthetic.target)


def contents(folder):
    varying = ("run.json", "signing.key")
    files = (file for file in folder.files() if file.name not in varying)
    return {file.path.removeprefix(folder.path): file.read_bytes() for file in files}


def test_a_fit_that_is_interrupted_in_every_stage_gives_the_same_run(
    logs, quick_settings, fitted_run, tmp_path
):
    out, backend = Location.of(tmp_path / "run"), Interrupted()

    def fit():
        with new_run(out, "f1", overwrite=False) as draft:
            journal = Journal(draft.run.cloud, silent, draft.journal)
            run_loop(backend, logs, draft.run, quick_settings(), 0, silent, journal)

    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            fit()
        assert not out.exists()
        assert not [*tmp_path.rglob("run.json"), *tmp_path.rglob("signing.key")]
    fit()

    stages = ["shard", "train", "simulate", "train", "simulate", "train"]
    assert backend.calls == [name for name in stages for _ in range(2)]
    assert os.listdir(tmp_path) == ["run"]
    # Among the files are every version, every report and every device's ledger.
    assert contents(out) == contents(fitted_run.root)
    ours, theirs = Run(out.path).summary, Run(fitted_run.root.path).summary
    assert (ours.data, ours.rounds, ours.unusable) == (theirs.data, theirs.rounds, theirs.unusable)


def test_each_pause_lets_one_more_stage_be_done(tmp_path):
    kinds, done = ["shards", "first-step", *["devices", "second-step"] * 2], []

    def fit(until):
        folder = Location.of(tmp_path)
        journal = Journal(CloudFolder(folder), silent, folder / "journal", until)
        for number, kind in enumerate(kinds):
            journal.stage(str(number), kind, lambda _, kind=kind: done.append(kind), type(None))

    for until, stages in [("shards", 1), ("shards", 1), *zip(kinds[1:], range(2, 6), strict=False)]:
        with pytest.raises(Paused):
            fit(until)
        assert done == kinds[:stages]
    fit("second-step")
    assert done == kinds


@pytest.mark.parametrize("large", [False, True])
def test_other_inputs_or_settings_have_another_fingerprint(
    large, logs, quick_settings, tmp_path, monkeypatch
):
    if large:
        monkeypatch.setattr(fingerprint, "_BYTES_READ", 0)
    events = tmp_path / "events.csv"
    shutil.copy(logs.events[0], events)
    logs = replace(logs, events=[str(events)])

    def name(logs=logs, seed=0, **sections):
        return fingerprint.fingerprint(logs, quick_settings(**sections), seed)

    assert name() == name() == name(cluster={"actors": 3})
    names = [
        name(),
        name(seed=None),
        name(cluster={"workers": 2}),
        name(privacy={"report_epsilon": 2}),
        name(replace(logs, target="news")),
        name(replace(logs, profiles=[])),
    ]
    before = events.stat()
    events.write_bytes(events.read_bytes()[:-2] + b"x\n")
    if not large:  # neither the size nor the time gives it away
        os.utime(events, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len({*names, name()}) == len(names) + 1


def interrupt(out, name):
    with pytest.raises(KeyboardInterrupt), new_run(out, name, overwrite=False) as draft:
        draft.journal.write_bytes(b"{}")
        raise KeyboardInterrupt
    return draft


def test_another_fit_starts_empty_and_clears_the_old_draft_when_it_is_done(tmp_path):
    out = Location.of(tmp_path / "run")
    old = interrupt(out, "f1")
    with new_run(out, "f2", overwrite=False) as draft:
        assert old.journal.exists() and not draft.journal.exists()
    assert os.listdir(tmp_path) == ["run"]


def test_a_running_fit_keeps_its_draft_and_a_killed_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_BEAT_SECONDS", 0.2)
    out = Location.of(tmp_path / "run")
    held = interrupt(out, "f1").run.root / ".lease"
    running = lease.Lease(held)
    with pytest.raises(DecocdrError, match="running already"), new_run(out, "f1", overwrite=False):
        pass
    running.release()

    held.write_bytes(b"of a killed fit")
    with new_run(out, "f1", overwrite=False) as draft:
        assert draft.journal.exists()
        with pytest.raises(DecocdrError, match="has taken"):
            running.check()
