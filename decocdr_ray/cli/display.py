"""Progress bars and the summary of a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from decocdr_ray.api import Run
from decocdr_ray.progress import Progress, Stages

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
    lines = {
        "Events": _counts(data.events),
        "Target": f"{summary.target}: {data.target_items:,} items, {data.target_users:,} of "
        f"{data.users:,} users, {_CLOCKS[summary.clock]}",
        "Items": _kinds(summary.item_kinds) or "no attributes",
        "Profiles": _kinds(summary.profile_kinds),
        "Dropped": _counts(data.dropped),
        "Unread": ", ".join(data.ignored_columns),
        "No number": _counts(summary.unreadable),
        "Undescribed": f"{data.undescribed_items:,} target items" if data.undescribed_items else "",
        **{
            f"Round {number}": f"{played.reports:,} reports {cost}; trust {played.trust:.2f}"
            for number, played in enumerate(summary.rounds, 1)
        },
        "No rounds": summary.no_rounds_because,
        "Saved": f"{run.path} (model {summary.model_version}; Ray's output is in fit.log)",
    }
    return "\n".join(f"{label:<12}{text}" for label, text in lines.items() if text)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _kinds(kinds: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({kind})" for name, kind in kinds.items())
