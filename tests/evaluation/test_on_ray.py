"""The commands, on a real Ray."""

import json
import runpy
from contextlib import closing
from pathlib import Path

import msgspec
import polars as pl
import pytest
import yaml

from decocdr_ray import DecocdrError, Settings
from decocdr_ray.api.evaluation import evaluate, sweep
from decocdr_ray.cli.main import main
from decocdr_ray.evaluation.baselines import federated
from decocdr_ray.evaluation.baselines.fedcdr import FedCDR
from decocdr_ray.evaluation.method import Alone
from decocdr_ray.evaluation.results import Results
from decocdr_ray.evaluation.sweeps import Sweep, points_of
from decocdr_ray.storage import Location

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def arguments(small, tiny_settings, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(tiny_settings.model_dump()))
    named = [f"--{name}={getattr(small, name)}" for name in ("events", "items", "target")]
    return [*named, f"--config={tmp_path / 'config.yaml'}", f"--out={tmp_path / 'out'}"]


def test_the_job_finds_on_many_workers_what_one_process_finds(
    ray_cluster, study, small, arguments, tmp_path, monkeypatch, capsys
):
    options = [f"--truth={small.truth}", "--trials=1", "--experiments", "domains"]
    monkeypatch.setattr("sys.argv", ["evaluate.py", *arguments, *options])
    runpy.run_path(str(JOBS / "evaluate.py"))
    out, expected = tmp_path / "out", study[1]
    assert sorted(file.name for file in out.iterdir()) == ["metrics.json", "report.html"]
    found = msgspec.json.decode((out / "metrics.json").read_bytes(), type=Results)
    assert len(found.methods) == 9
    for name, row in found.methods.items():
        own, theirs = row.slices["all"], expected.methods[name].slices["all"]
        assert (own.ndcg, own.gauc) == (theirs.ndcg, theirs.gauc), name
    assert found.answer[0] in capsys.readouterr().out

    with pytest.raises(SystemExit, match="already holds a report"):
        main(["experiment", "fig6", *arguments])


def test_federated_rounds_on_the_fleet_equal_those_in_one_process(ray_cluster, study, monkeypatch):
    from decocdr_ray.distributed.evaluation import RayWorkers

    monkeypatch.setattr(federated, "_COHORT", 100)
    bench, method = study[0], FedCDR(1.0)
    method.rounds = 10
    assert method.leads_workers(bench)
    with closing(RayWorkers(bench)) as workers:
        assert method.run(bench, workers)[0].lists.equals(method.run(bench, Alone(bench))[0].lists)


def test_an_interrupted_sweep_resumes_and_writes_a_config(
    ray_cluster, small, tiny_settings, arguments, tmp_path, capsys
):
    space, out = {"feedback.slate_size": [10, 20]}, tmp_path / "out"
    one_at_a_time = Settings(**tiny_settings.model_dump() | {"cluster": {"actors": 1}})

    def interrupting(stage):
        def progress(done):
            if stage.endswith("trials"):
                raise KeyboardInterrupt

        return progress

    with pytest.raises(KeyboardInterrupt):
        sweep(
            small.events,
            items=small.items,
            target=small.target,
            space=space,
            out=out,
            settings=one_at_a_time,
            seeds=1,
            stages=interrupting,
        )
    assert [file.name for file in out.iterdir()] == ["trials"]
    (done,) = (out / "trials").iterdir()
    written = done.stat().st_mtime_ns

    (tmp_path / "space.yaml").write_text(yaml.safe_dump(space))
    main(["sweep", *arguments, f"--space={tmp_path / 'space.yaml'}", "--seeds=1"])
    assert "Running 2 of 3 trials" in capsys.readouterr().err
    assert done.stat().st_mtime_ns == written
    results = json.loads((out / "sweep.json").read_text())
    scores = [point["ndcg"]["value"] for point in results["points"]]
    assert results["pooled"] and scores[0] == max(scores) > min(scores)
    best = Settings.from_file(str(out / "best.yaml"))
    assert best.feedback.slate_size == results["points"][0]["changes"].get(
        "feedback.slate_size", 60
    )
    assert (best.tuned_on, best.ranking) == ("pooled", tiny_settings.ranking)


def test_a_sweep_of_raw_reads_no_local_event(study, tmp_path):
    bench = study[0]
    raw, device = (Sweep.of(bench, stage, Location.of(tmp_path)) for stage in ("raw", "device"))
    assert raw.bench.task.events["domain"].unique().to_list() == [bench.task.target]
    assert device.bench.task.local_domains and raw.fingerprint != device.fingerprint


def test_a_large_space_is_sampled_and_keeps_the_start():
    space = {"ranking.steps": list(range(1, 2000)), "ranking.cuts": list(range(1, 2000))}
    first, *others = points_of(space, Settings(), 5)
    assert (first, len(others)) == ({}, 5)
    start = Settings().ranking.steps
    assert points_of({"ranking.steps": [start, 7]}, Settings(), 5) == [{}, {"ranking.steps": 7}]


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (evaluate, {"held_out": 1.5}, "held_out: Input should be less than 1"),
        (evaluate, {"hold_out": 0.1}, "hold_out: Extra inputs"),
        (evaluate, {"experiments": ["fig9"]}, "unknown experiment 'fig9'"),
        (evaluate, {"top": 400}, "a slate has only"),
        (evaluate, {"items": "nowhere.csv"}, "no such file"),
        (sweep, {"space": {"ranking.stepz": [1]}}, "ranking.stepz: Extra inputs"),
        (sweep, {"space": {"steps": [1]}}, "no such setting"),
        (sweep, {"space": {"ranking.steps": 5}}, "lists values"),
        (sweep, {"space": {"data.repeats": ["last"]}}, "reads the logs once"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(tmp_path, call, options, message):
    events = pl.DataFrame({"user_id": "u", "item_id": "i", "domain": "shop"})
    with pytest.raises(DecocdrError, match=message):
        call(events, target="shop", out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
