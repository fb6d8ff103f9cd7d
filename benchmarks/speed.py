"""Times every command, Python call and route on synthetic logs of each size. Prints Markdown.

    python benchmarks/speed.py [--sizes USERSxITEMS...] [--only PART...] [--training KIND]

Times are wall times. A command runs once, in a new process. A call or route that changes nothing
gets the median of up to 25. A call that starts Ray or trains shares its command's row, since the
command adds nothing to it. Everything is on loopback, with a fixed number of requests.
"""

import argparse
import sys
import tempfile
from functools import partial
from inspect import isfunction
from pathlib import Path

import polars as pl
from speed_case import Case
from speed_endpoint import endpoint

import decocdr_ray
from decocdr_ray.alignment.planted import planted_logs
from decocdr_ray.api import align_steps
from decocdr_ray.api.run import STAGES, Run
from decocdr_ray.cli.commands import GROUPS
from decocdr_ray.device.client import Device
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.serving.operating import Operator
from decocdr_ray.serving.routes import OPERATIONS

_LISTED = 2000
_SCORED = "--users 1000"


def inspect(case: Case) -> None:
    case.command("`decocdr --help`", "--help")
    case.command("`decocdr inspect`", f"inspect {case.inputs}")
    logs = case.logs
    case.often("`inspect`", partial(decocdr_ray.inspect, logs.events, items=logs.items))


def fit(case: Case) -> Run:
    return case.run


def recommend(case: Case) -> None:
    run, users = case.run, case.user_ids[:_LISTED]
    pl.DataFrame({"user_id": users}).write_csv(case.folder / "listed.csv")
    case.note("users listed", f"{len(users):,}")
    for stage in STAGES:
        arguments = f"recommend run --users listed.csv --stage {stage} --out lists.csv"
        case.command(f"`decocdr recommend --stage {stage}`", arguments)
    case.often("`Run.recommend`, one user", partial(run.recommend, users[:1]))
    case.once("`Run.recommend`, the listed users", partial(run.recommend, users))


def export(case: Case) -> None:
    run = case.run
    case.command("`decocdr export`, `export`", f"export {Path(run.path).name} --out exported")


def operate(case: Case) -> None:
    run = case.run
    case.command("`decocdr token`", "token run --admin")
    case.often("`Run.token`", partial(run.token, "u"))
    case.often("`Run.admin_token`", run.admin_token)
    for arguments in ("keys", "keys --rotate", "keys --retire", "versions"):
        case.command(f"`decocdr {arguments}`", f"{arguments} run")
    version = case.command("`decocdr versions --publish`", "versions run --publish run")
    case.command("`decocdr versions --promote`", f"versions run --promote {version}")
    case.command("`decocdr versions --rollback`", "versions run --rollback")

    def enter() -> None:
        with run.operate():
            pass

    case.often("`Run.operate`", enter)
    with run.operate() as operator:
        for name, *arguments in (
            *[("release",), ("versions",), ("publish", run.path), ("start_experiment", version)],
            *[("results",), ("stop_experiment",), ("promote", version), ("roll_back",)],
            *[("export", case.user_ids[-1]), ("erase", case.user_ids[-1])],
            *[("keys",), ("rotate_keys",), ("retire_keys",)],
        ):
            case.once(f"`Operator.{name}`", partial(getattr(operator, name), *arguments))


def retrain(case: Case) -> None:
    case.trains("`decocdr retrain`, `Run.retrain`", f"retrain {Path(case.run.path).name}")


def evaluate(case: Case) -> None:
    options = f"{_SCORED} --trials 1 --experiments"
    arguments = f"evaluate {case.inputs} --out report {options}"
    case.trains(f"`decocdr evaluate {options}`, `evaluate`", arguments)


def experiment(case: Case) -> None:
    options = f"fig8 {_SCORED} --trials 1"
    case.trains(f"`decocdr experiment {options}`", f"experiment {options} {case.inputs} --out fig8")


def sweep(case: Case) -> None:
    (case.folder / "space.yaml").write_text("feedback.regions: [12]")
    arguments = f"sweep {case.inputs} --space space.yaml --seeds 1 {_SCORED} --out sweep"
    case.trains(f"`decocdr sweep {_SCORED}`, `sweep`, two trials", arguments)


def audit(case: Case) -> None:
    case.trains(
        "`decocdr audit --epsilons`, `audit`", f"audit {case.inputs} --out audit --epsilons"
    )


def align(case: Case) -> None:
    """On a log with planted pairs. It needs popular items, so it has one for four users."""
    users = max(case.users, 600)
    events = planted_logs(users=users, items=users // 4, pairs=users // 8, seed=11).events
    events.write_csv(log := case.folder / "planted.csv")
    case.note("events in the log for alignment", f"{events.height:,}")
    shop, news, pairs, anchor, follower = (
        case.folder / name for name in ("s.csv", "n.csv", "pairs.csv", "s.parquet", "n.parquet")
    )
    align_steps.export_timeline(log, domain="news", out=news)
    steps = {
        "align --events planted.csv --anchor shop --follower news --out aligned": partial(
            decocdr_ray.align, log, anchor="shop", follower="news", out=case.folder / "aligned"
        ),
        "timeline --events planted.csv --domain shop --out s.csv": partial(
            align_steps.export_timeline, log, domain="shop", out=shop
        ),
        "mine --anchor s.csv --follower n.csv --out pairs.csv": partial(
            align_steps.mine, shop, news, out=pairs
        ),
        "anchor --events planted.csv --domain shop --out s.parquet": partial(
            align_steps.train_anchor, log, domain="shop", out=anchor
        ),
        "follow --events planted.csv --domain news --pairs pairs.csv --anchor-vectors s.parquet "
        "--out n.parquet": partial(
            align_steps.follow, log, domain="news", pairs=pairs, anchor_vectors=anchor, out=follower
        ),
        "attributes --vectors n.parquet --out values.csv": partial(
            decocdr_ray.write_attributes, follower, out=case.folder / "values.csv"
        ),
    }
    for arguments, call in steps.items():
        case.command(f"`decocdr {arguments.split()[0]}`", arguments)
        case.once(f"`{call.func.__name__}`", partial(call, overwrite=True))


def demo(case: Case) -> None:
    if case.training == "short":
        case.note("`decocdr demo`", "not run: it has no short training")
    else:
        case.command("`decocdr demo`, on its own logs", "demo")


PARTS = {
    part.__name__: part
    for part in (
        *(inspect, fit, recommend, export, operate, endpoint, retrain),
        *(evaluate, experiment, sweep, audit, align, demo),
    )
}


def without_a_row(rows: list[str]) -> list[str]:
    names = [f"decocdr {name}" for group in GROUPS.values() for name in group]
    names += [name for name in decocdr_ray.__all__ if name.islower()]
    names += [f"{operation.method} {operation.path}" for operation in OPERATIONS]
    names += [
        f"{kind.__name__}.{name}"
        for kind in (Run, Operator, Device)
        for name, member in vars(kind).items()
        if isfunction(member) and not name.startswith("_") and name != "close"
    ]
    return [name for name in names if not any(f"`{name}{e}" in r for r in rows for e in "` ")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes",
        nargs="+",
        default=["1000x2000", "10000x100000"],
        metavar="USERSxITEMS",
        help="the items are those of each of three domains",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--training",
        choices=("mixed", "default", "short"),
        default="mixed",
        help="mixed has default settings for fit and demo, and short training for the others",
    )
    options = parser.parse_args()
    use_one_thread()
    columns: dict[str, dict[str, str]] = {}
    try:
        for size in options.sizes:
            users, items = map(int, size.split("x"))
            with tempfile.TemporaryDirectory() as folder:
                case = Case(Path(folder), users, items, options.training)
                columns[f"{users:,} users, {items:,} items"] = case.cells
                for name, part in PARTS.items():
                    if name in options.only and (part is not demo or len(columns) == 1):
                        part(case)
    finally:  # what has been measured outlasts a failure
        rows = list(dict.fromkeys(row for cells in columns.values() for row in cells))
        print(f"| what | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        for row in rows:
            print(f"| {row} | {' | '.join(cells.get(row, '') for cells in columns.values())} |")
    if set(options.only) == set(PARTS) and (missing := without_a_row(rows)):
        sys.exit(f"Not timed: {', '.join(missing)}")


if __name__ == "__main__":
    main()
