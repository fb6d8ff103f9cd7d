"""The pages' shell and Python blocks, run on tiny logs with short training.

The README goes first, on Ray. The other pages share its run and its endpoint.
"""

import os
import re
import signal
import socket
from functools import partial

import polars as pl
import pytest
import torch

import decocdr_ray
from decocdr_ray import Run, Settings
from decocdr_ray.backend import InProcess
from decocdr_ray.cli import demo
from decocdr_ray.cli.main import main
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.evaluation.method import Alone

from . import inputs
from .pages import BLOCKS
from .reader import Reader, filled_in, is_listed, parse, runnable

RUN_HERE = [
    block
    for block in BLOCKS
    if block.page != "README.md"
    and (runnable(block) if block.language == "sh" else block.language == "python")
    and not is_listed(block)
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return write_synthetic_logs(tmp_path_factory.mktemp("logs"), users=120, items=150, seed=3)


@pytest.fixture(scope="module", autouse=True)
def short_by_default(ray_cluster):
    """The pages' commands name no settings, so the defaults themselves are changed."""
    torch.set_num_threads(1)
    short = Settings(
        retrieval={"epochs": 1},
        ranking={"cuts": 2, "episodes": 200, "steps": 5},
        device={"meta_steps": 2},
        feedback={"rounds": 1, "steps": 3},
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in short.model_fields_set:
            patch.setattr(Settings.model_fields[name], "default", getattr(short, name))
        Settings.model_rebuild(force=True)
        assert Settings().ranking.steps == 5
        yield
    Settings.model_rebuild(force=True)
    assert Settings().ranking.steps > 5


@pytest.fixture
def without_workers(monkeypatch):
    """Starting Ray's workers would be most of the time of every further fit and evaluation."""

    class Here(InProcess):
        def __init__(self, *_): ...
        def __enter__(self):
            return self

        def __exit__(self, *_): ...

    class Oneself(Alone):
        def close(self): ...

    # This one first: its module must import the real OnRay.
    monkeypatch.setattr("decocdr_ray.distributed.evaluation.RayWorkers", Oneself)
    monkeypatch.setattr("decocdr_ray.distributed.backend.OnRay", Here)


@pytest.fixture(scope="module")
def readme(short_by_default, logs, tmp_path_factory):
    reader = Reader(tmp_path_factory.mktemp("readme"), free_port())
    inputs.write_usual(reader.folder, logs)
    try:
        reader.printed = "".join(reader.shell(b) for b in BLOCKS if b.page == "README.md")
        yield reader
    finally:
        if reader.server:
            reader.server.terminate()
            reader.server.wait(60)


def test_the_readme_leads_from_logs_to_a_re_ranked_slate(readme, logs):
    assert {block.language for block in BLOCKS if block.page == "README.md"} == {"sh"}
    assert (readme.folder / "reports/first/report.html").exists()
    assert pl.read_csv(readme.folder / "lists.csv").height == 10 * pl.read_csv(logs.users).height
    assert '"slate_id"' in readme.printed
    assert "reported with ε" in readme.printed


@pytest.mark.parametrize("block", RUN_HERE, ids=str)
def test_a_block_runs(block, readme, without_workers, logs, fit_in_process, tmp_path, monkeypatch):
    text, first = filled_in(block.text), readme.folder / "runs/first"
    inputs.write_usual(tmp_path, logs)
    if re.search(r"""out[ =]"?runs/first""", text):
        reader = Reader(tmp_path, free_port())
    else:
        reader = Reader(tmp_path, readme.port, readme.server)
        (tmp_path / "runs").mkdir()
        for name in ("first", "next"):
            (tmp_path / "runs" / name).symlink_to(first)

    if block.page == "formats.md":
        inputs.write_published(tmp_path, logs)
    if block.page == "alignment.md":
        (events := inputs.planted_events()).write_csv(tmp_path / "events.csv")
        if "for-followers" in text:
            events.filter(domain="shop").write_csv(own := tmp_path / "own.csv")
            anchor = fit_in_process(Settings(), events=own, items=None, profiles=None)
            (tmp_path / "for-followers").symlink_to(anchor.cloud.anchor_vectors.parent.path)

    if block.language == "python":
        quick = partial(decocdr_ray.evaluate, trials=1, experiments=())
        monkeypatch.setitem(vars(decocdr_ray), "evaluate", quick)
        names = {
            "decocdr_ray": decocdr_ray,
            "Run": Run,
            "token": Run(first).token("u1"),
            "orders": pl.read_csv(logs.events).filter(domain="shop").drop("domain"),
            "catalogue": pl.read_csv(logs.items),
        }
        reader.python(block, names)
    elif text.startswith("$ "):
        inputs.write_untidy(tmp_path)
        assert reader.shell(block) == text.partition("\n")[2]
    else:
        reader.shell(block)


def test_ctrl_c_ends_the_readmes_endpoint_and_all_its_processes(readme, process_tree):
    tree = process_tree(readme.server.pid)
    assert any("haproxy" in command for command in tree.commands())
    os.killpg(readme.server.pid, signal.SIGINT)  # as a terminal does
    assert readme.server.wait(60) == 130
    assert tree.survivors() == []


def test_the_demo_calls_its_endpoint_and_says_how_to_go_on(
    without_workers, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(demo, "_USERS", 120)
    monkeypatch.setattr(demo, "_ITEMS", 150)
    main(["demo", f"--out={tmp_path}/a demo"])
    printed = capsys.readouterr().out
    assert "SYNTHETIC" in printed and "200 OK" in printed
    serve, evaluate = re.findall(r"^  (decocdr .*)", printed, re.MULTILINE)
    parse(serve)
    parse(evaluate)
