"""The installed program, as a user runs it."""

import os
import pkgutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from decocdr_ray import DecocdrError, Run, __version__
from decocdr_ray.cli import commands

DECOCDR = str(Path(sys.executable).with_name("decocdr"))
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}


def decocdr(*arguments, cwd=None):
    command = [DECOCDR, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=300
    )


@pytest.fixture
def start_fit(fit_arguments, tmp_path):
    started = []

    def start(**sections):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen(
                [DECOCDR, "fit", *fit_arguments(**sections), "--out", "run"],
                cwd=tmp_path,
                env=ENVIRONMENT,
                process_group=0,
                **pipes,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait(60)


def test_fit_on_ray_gives_the_lists_of_one_process(start_fit, fitted_run, synthetic, tmp_path):
    fit = start_fit()
    summary, progress = fit.communicate(timeout=300)
    assert fit.returncode == 0, progress
    assert "title (text)" in summary and "600 reports at epsilon 4" in summary
    assert all(line.endswith("...") for line in progress.splitlines()), progress
    assert sorted(os.listdir(tmp_path / "run")) == ["cloud", "devices", "fit.log", "run.json"]
    assert "worker group" in (tmp_path / "run/fit.log").read_text()

    done = decocdr(
        "recommend",
        "run",
        "--users",
        synthetic.users,
        "--top",
        7,
        "--out",
        "lists.csv",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    expected = Run(fitted_run.root.path).recommend(pl.read_csv(synthetic.users)["user_id"], top=7)
    lists = pl.read_csv(tmp_path / "lists.csv")
    assert lists.columns == ["user_id", "item_id", "rank", "score"]
    assert lists.drop("score").equals(expected.drop("score"))


def test_training_listens_on_loopback_and_ctrl_c_leaves_no_process_and_no_run(
    start_fit, process_tree, tmp_path
):
    fit = start_fit(cluster={"workers": 2}, ranking={"steps": 1_000_000})

    def workers_ports(tree):
        return sum("RayTrainWorker" in command for command, *_ in tree.listeners())

    # Ray's port and Gloo's for each worker, and the one where they meet.
    deadline = time.monotonic() + 180
    while workers_ports(tree := process_tree(fit.pid)) < 5:
        assert fit.poll() is None and time.monotonic() < deadline
        time.sleep(1)
    assert sum("RayTrainWorker" in command for command in tree.commands()) == 2
    assert [listener for listener in tree.listeners() if not listener[2]] == []
    os.killpg(fit.pid, signal.SIGINT)  # as a terminal does
    assert fit.wait(60) == 130
    assert tree.survivors() == []
    unfinished, settings = sorted(os.listdir(tmp_path))
    assert settings == "settings.yaml"
    assert f"{unfinished}; the same fit goes on from there" in fit.stderr.read()
    with pytest.raises(DecocdrError, match="has not finished"):
        Run(tmp_path / "run").recommend(["u"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit --events absent.csv --target a --out run", "absent.csv"),
        ("fit --events users.csv --target a --out run", "item_id"),
        ("fit --events events.csv --target b --out run", "unknown target 'b'"),
        ("fit --events events.csv --target a --out run --config typo.yaml", "feedback.round"),
        ("fit --events events.csv --target a --out run --config kinds.yaml", "'colour'"),
        ("fit --events events.csv --target a --out .", "is not a run"),
        ("inspect --events b=events.csv", "events.csv: line 2: column domain has 'a'"),
        ("recommend run --users users.csv --out lists.csv", "not a run"),
        ("recommend run --users users.csv --out users.csv", "name a new file"),
        ("token run --admin", "run"),
        ("serve run", "run"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(arguments, cause, tmp_path):
    files = {
        "events.csv": "user_id,item_id,domain\nu,i,a\n",
        "users.csv": "user_id\nu\n",
        "typo.yaml": "feedback: {round: 1}",
        "kinds.yaml": "features: {kinds: {colour: text}}",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    done = decocdr(*arguments.split(), cwd=tmp_path)
    (error,) = [line for line in done.stderr.splitlines() if not line.endswith("...")]
    assert done.returncode == 1
    assert error.startswith("decocdr: ") and cause in error
    assert sorted(os.listdir(tmp_path)) == sorted(files)


def test_minting_a_token_loads_neither_torch_nor_ray(fitted_run):
    script = "import sys; from decocdr_ray.cli.main import main; main(sys.argv[1:]); "
    script += "print({'torch', 'ray'} & set(sys.modules))"
    command = [sys.executable, "-c", script, "token", fitted_run.root.path, "--user", "u"]
    token, loaded = subprocess.check_output(command, text=True).split()
    assert token.count(".") == 2
    assert loaded == "set()"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("--help", "Write ranked lists"),
        ("", "Write ranked lists"),
        ("--version", f"decocdr {__version__}"),
        ("inspect --help", "DOMAIN=FILE"),
    ],
)
def test_help_loads_nothing_heavy(arguments, told):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", DECOCDR, *arguments.split()],
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and told in done.stdout and "argparse" in loaded
    assert not loaded & {"numpy", "polars", "pyarrow", "pydantic", "ray", "torch"}


def test_every_command_is_offered():
    offered = [name for names in commands.GROUPS.values() for name in names]
    assert sorted(offered) == [found.name for found in pkgutil.iter_modules(commands.__path__)]


def test_a_fault_early_in_a_large_latin_1_file_ends_the_program_cleanly(tmp_path):
    # Arrow is still reading ahead when the program exits.
    rows = b"user_id,item_id,domain\nu\n" + b"u,\xe9,a\n" * 15_000_000
    (tmp_path / "e.csv").write_bytes(rows)
    (tmp_path / "c.yaml").write_text("data: {encoding: latin-1}")
    done = decocdr("inspect", "--events", "e.csv", "--config", "c.yaml", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (
        1,
        "decocdr: e.csv: line 2: expected 3 fields, got 1 (split at ',')\n",
    )
