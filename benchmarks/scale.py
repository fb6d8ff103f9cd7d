"""`decocdr fit` on synthetic logs of each size: time per stage, and memory. Prints Markdown.

    python benchmarks/scale.py FOLDER [--sizes small full]

The logs and the run stay in FOLDER/SIZE, for the other benchmarks. Memory is the peak sum over all
of the command's processes, Ray's included, with shared pages counted once.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from large_logs import SIZES, TARGET, write_logs
from ray._private.services import psutil

from decocdr_ray import Run

DECOCDR = Path(sys.executable).with_name("decocdr")
GIB = 2**30


def measure(folder: Path) -> dict[str, float]:
    inputs = ["--events", folder / "events", "--items", folder / "items", "--target", TARGET]
    command = [DECOCDR, "fit", *inputs, "--out", folder / "run", "--overwrite", "--seed", "0"]
    started, total, by_title = time.perf_counter(), 0, dict[str, int]()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as fit:
        while fit.poll() is None:
            now = 0
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    used, title = process.memory_full_info().pss, " ".join(process.cmdline())
                    now, by_title[title] = now + used, max(by_title.get(title, 0), used)
            total = max(total, now)
            with suppress(subprocess.TimeoutExpired):
                fit.wait(2)
    if fit.returncode:
        sys.exit(fit.returncode)
    trainer = max(used for title, used in by_title.items() if "RayTrainWorker" in title)
    others = max(used for title, used in by_title.items() if "RayTrainWorker" not in title)
    return {
        "`decocdr fit`, s": time.perf_counter() - started,
        **{f"... {stage}": s for stage, s in Run(folder / "run").summary.seconds.items()},
        "peak memory, GiB": total / GIB,
        "... of the training worker": trainer / GIB,
        "... of any other process": others / GIB,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small"])
    options = parser.parse_args()
    columns = []
    for size in options.sizes:
        folder = options.folder.resolve() / size
        if not folder.exists():
            write_logs(folder, SIZES[size])
        columns.append(measure(folder))
    print("| what |", *(f"{SIZES[size]} |" for size in options.sizes))
    print("|---" * (1 + len(columns)) + "|")
    for row in columns[0]:
        print(f"| {row} |", *(f"{column[row]:,.1f} |" for column in columns))


if __name__ == "__main__":
    main()
