"""How long stages say how far they are."""

from collections.abc import Callable

# Takes the share of a stage that is done.
Progress = Callable[[float], None]
# Takes the name of a stage that begins.
Stages = Callable[[str], Progress]


def silent(_stage: str) -> Progress:
    return lambda _done: None


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    return lambda done: progress(start + done * (stop - start))
