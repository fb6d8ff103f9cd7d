"""Progress bars, and the summaries of a run and of its logs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from rich import progress as bars
from rich.console import Console

from decocdr_ray.api.run import Run
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.data.files import InputFile
from decocdr_ray.data.inspection import Inspection
from decocdr_ray.data.schema import EVENTS
from decocdr_ray.progress import Progress, Stages

_FILES_SHOWN = 20
_CLOCKS = {"time": "timestamps", "order": "each user's positions", "none": "no times or positions"}


@contextmanager
def progress_bars() -> Iterator[Stages]:
    """On standard error. Without a terminal, as in a job's log, each stage gets one line."""
    console = Console(stderr=True, highlight=False)
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    display = bars.Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4)

    def begin(stage: str) -> Progress:
        if console.is_terminal:
            display.start()
        else:
            console.print(f"{stage}...")
        task = display.add_task(stage, total=1)
        return lambda done: display.update(task, completed=done)

    try:
        yield begin
    finally:
        if console.is_terminal:
            display.stop()


def describe_run(run: Run) -> str:
    summary = run.summary
    data, privacy = summary.data, summary.settings["privacy"]
    cost = (
        "exact, with no privacy"
        if privacy["exact"]
        else f"at epsilon {privacy['report_epsilon']:g}"
    )
    lines: dict[str, str | list[str] | None] = {
        "Events": _counts(data.events),
        "Target": f"{summary.target}: {data.target_items:,} items, {data.target_users:,} of "
        f"{data.users:,} users, {_CLOCKS[summary.clock]}",
        "Items": _kinds(summary.item_kinds) or "no attributes",
        "Profiles": _kinds(summary.profile_kinds),
        **_remarks(data, summary.unreadable),
        "Aligned": [f"{name}: {each}" for name, each in summary.aligned.items()],
        "Skipped": [
            f"{count:,} events of {domain}: their items have none of the target's attributes"
            for domain, count in summary.unusable.items()
        ],
        **{
            f"Round {number}": f"{played.reports:,} reports {cost}; trust {played.trust:.2f}"
            for number, played in enumerate(summary.rounds, 1)
        },
        "No rounds": summary.no_rounds_because,
        "Saved": f"{run.path} (model {summary.model_version}; Ray's output is in fit.log)",
    }
    return _labelled(lines)


def describe_inspection(inspection: Inspection) -> str:
    data = inspection.data
    files = [_describe_file(file) for file in inspection.files[:_FILES_SHOWN]]
    if others := len(inspection.files) - len(files):
        files.append(f"and {others:,} more files")
    lines = {
        "Users": f"{data.users:,}",
        "Items": _kinds(inspection.item_kinds) or "no attributes",
        "Profiles": _kinds(inspection.profile_kinds),
        **_remarks(data, inspection.unreadable),
    }
    return "\n\n".join(["\n".join(files), _domain_table(data), _labelled(lines)])


def _describe_file(file: InputFile) -> str:
    columns = [name if name == own else f"{name} <- {own}" for name, own in file.selected.items()]
    if file.reading.row_order and file.role == EVENTS:
        columns.append("position <- the order of rows")
    lines = {
        file.role.name.capitalize(): f"{file.name}: {file.format.describe()}",
        "  domain": file.domain,
        "  read": ", ".join(columns),
        "  not read": ", ".join(filter(None, file.ignored)),
    }
    return _labelled(lines)


def _domain_table(data: ShardSummary) -> str:
    rows = [["domain", "events", "negative", "undated", "users", "shared", "items", "times (UTC)"]]
    for name, each in data.domains.items():
        counts = (each.negatives, each.undated, each.users, each.shared_users, each.described_items)
        ends = [_moment(time) for time in (each.first_time, each.last_time) if time is not None]
        figures = (f"{count:,}" for count in (data.events[name], *counts))
        rows.append([printable(name), *figures, " to ".join(ends) or "none"])
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths), times])
        for name, *cells, times in rows
    )


def _moment(seconds: float) -> str:
    return str(np.datetime64(math.floor(seconds), "s")).replace("T", " ")


def _remarks(data: ShardSummary, unreadable: Mapping[str, int]) -> dict[str, str | list[str]]:
    ignored = ", ".join(data.ignored_columns)
    return {
        "Counted": [f"{count:,} {reason}" for reason, count in data.dropped.items()],
        "Unread": ignored + (" (see data.min_rating)" if "rating" in data.ignored_columns else ""),
        "No number": _counts(unreadable),
        "Undescribed": f"{data.undescribed_items:,} target items" if data.undescribed_items else "",
        "Warning": data.warnings,
    }


def _labelled(lines: Mapping[str, str | list[str] | None]) -> str:
    return "\n".join(
        f"{label:<12}{printable(text)}"
        for label, texts in lines.items()
        for text in (texts if isinstance(texts, list) else [texts])
        if text
    )


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _kinds(kinds: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({kind})" for name, kind in kinds.items())
