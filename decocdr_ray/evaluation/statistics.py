"""Means and paired gains with 95% intervals, from resampling users."""

from functools import lru_cache
from typing import Literal

import msgspec
import numpy as np

DRAWS = 1000
FEWEST_USERS = 20  # below this, resampling says little about the noise
Verdict = Literal["gain", "loss", "within noise", "too few users"]


class Estimate(msgspec.Struct, frozen=True):
    value: float
    low: float | None = None
    high: float | None = None


class Gain(msgspec.Struct, frozen=True):
    difference: Estimate
    ratio: Estimate | None
    """None where the base is zero in some draws."""
    verdict: Verdict


def mean(values: np.ndarray) -> Estimate:
    return _estimate(_means(values))


def gain(values: np.ndarray, base: np.ndarray) -> Gain:
    """Both hold the same users in the same order, and each draw takes the same ones from both."""
    difference, below = mean(values - base), _means(base)
    verdict: Verdict = "within noise"
    if len(values) < FEWEST_USERS:
        verdict = "too few users"
    elif (difference.low or 0) > 0:
        verdict = "gain"
    elif (difference.high or 0) < 0:
        verdict = "loss"
    return Gain(difference, _estimate(_means(values) / below) if below.all() else None, verdict)


def in_words(found: Gain) -> str:
    """Such as "+12% (+3% to +22%)"."""
    if found.ratio and found.ratio.low is not None and found.ratio.high is not None:
        value, low, high = (each - 1 for each in msgspec.structs.astuple(found.ratio))
        digits = 1 if high - low < 0.1 else 0
        return f"{value:+.{digits}%} ({low:+.{digits}%} to {high:+.{digits}%})"
    return with_interval(found.difference, "+.4f")


def with_interval(found: Estimate, style: str = ".4f") -> str:
    value = format(found.value, style)
    return value if found.low is None else f"{value} ({found.low:{style}} to {found.high:{style}})"


def _means(values: np.ndarray) -> np.ndarray:
    """The mean, and then that of each draw."""
    drawn = _draws(len(values)) @ values.astype(np.float32) / len(values)
    return np.concatenate([[values.mean()], drawn])


@lru_cache(maxsize=4)
def _draws(users: int) -> np.ndarray:
    """[DRAWS, users]: how often each draw takes each user."""
    rng, counts = np.random.default_rng(0), np.empty((DRAWS, users), np.float32)
    for row in counts:
        row[:] = np.bincount(rng.integers(users, size=users), minlength=users)
    return counts


def _estimate(means: np.ndarray) -> Estimate:
    return Estimate(float(means[0]), *np.percentile(means[1:], [2.5, 97.5]).tolist())
