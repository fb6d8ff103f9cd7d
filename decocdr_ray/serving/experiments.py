"""An A/B test's outcome. Users are what was randomized, so they are the unit of its errors."""

import math

from decocdr_ray.serving.messages import ArmResult, Results
from decocdr_ray.serving.store.exposures import Sums
from decocdr_ray.serving.store.releases import Experiment

_Z = 1.959964  # 95%


def results_of(experiment: Experiment, control: Sums, challenger: Sums) -> Results:
    arms = _arm(experiment.control, control), _arm(experiment.challenger, challenger)
    lift = interval = None
    if arms[0].rate and arms[1].rate is not None:
        ratio = arms[1].rate / arms[0].rate
        lift, errors = ratio - 1, (_relative_error(control), _relative_error(challenger))
        if errors[0] is not None and errors[1] is not None:
            low, high = _around(ratio, math.hypot(errors[0], errors[1]))
            interval = low - 1, high - 1
    return Results(experiment, *arms, lift, interval)


def _arm(version: str, sums: Sums) -> ArmResult:
    rate = sums.conversions / sums.slates if sums.slates else None
    interval = None
    if rate and (error := _relative_error(sums)) is not None:
        low, high = _around(rate, error)
        interval = low, min(high, 1.0)
    return ArmResult(version, sums.users, sums.slates, sums.conversions, rate, interval)


def _relative_error(sums: Sums) -> float | None:
    """Of conversions per slate, by the delta method."""
    if sums.users < 2 or not sums.conversions:
        return None
    rate = sums.conversions / sums.slates
    squares = sums.conversions_squared - 2 * rate * sums.products + rate**2 * sums.slates_squared
    return math.sqrt(max(squares, 0) * sums.users / (sums.users - 1)) / sums.conversions


def _around(value: float, relative_error: float) -> tuple[float, float]:
    """Symmetric on a logarithmic scale, so it never goes below zero."""
    return value * math.exp(-_Z * relative_error), value * math.exp(_Z * relative_error)
