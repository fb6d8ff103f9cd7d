"""Sends what Ray would print to a file, and leaves the terminal to the caller."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import worker
from ray._private.log import PlainRayHandler

from decocdr_ray.distributed import overrides

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")


@contextmanager
def ray_output_to(log: Path) -> Iterator[None]:
    """Append Ray's log records, its warnings and its workers' output to `log`.

    Each Ray library installs new console handlers when it is imported, which may happen inside
    the block. So this diverts what the handlers share instead of replacing them.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    print_worker_logs, show_warning = worker.print_worker_logs, warnings.showwarning

    with log.open("a", encoding="utf-8", errors="replace", buffering=1) as file, ExitStack() as on:

        def write(record: logging.LogRecord) -> bool:
            print(_FORMAT.format(record), file=file)
            return False  # as a filter, this keeps the record from the logger's own handlers

        def write_worker_logs(lines: Any, _terminal: Any, ignore_prefix: bool = False) -> None:
            print_worker_logs(lines, file, ignore_prefix)

        def write_warning(message: Any, kind: type, source: str, line: int, *rest: Any) -> None:
            if source.startswith(f"{ray.__path__[0]}/") or kind.__module__.startswith("ray."):
                file.write(warnings.formatwarning(message, kind, source, line))
            else:
                show_warning(message, kind, source, line, *rest)

        on.enter_context(overrides.attribute(PlainRayHandler, "emit", staticmethod(write)))
        on.enter_context(overrides.attribute(worker, "print_worker_logs", write_worker_logs))
        on.enter_context(overrides.attribute(warnings, "showwarning", write_warning))
        serve_logger = logging.getLogger("ray.serve")  # the one library with its own handler class
        serve_logger.filters.insert(0, write)
        on.callback(serve_logger.removeFilter, write)

        on.enter_context(
            overrides.variables({"RAY_COLOR_PREFIX": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1"})
        )
        if "ray.data" in sys.modules:  # it has read the variable already
            context = sys.modules["ray.data"].DataContext.get_current()
            on.enter_context(overrides.attribute(context, "enable_progress_bars", False))
        yield
