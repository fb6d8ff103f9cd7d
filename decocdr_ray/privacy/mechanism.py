"""Randomized response: the one way in which a value that depends on local data may leave."""

import math
import random

import numpy as np


def truth_probability(epsilon: float, options: int) -> float:
    """The true answer is exactly e^epsilon times as likely as each other one."""
    return 1 / (1 + (options - 1) * math.exp(-epsilon))


def randomize(answer: int, options: int, epsilon: float, noise: random.Random) -> int:
    if not 0 <= answer < options:
        raise ValueError(f"answer {answer} is not among {options} options")
    # Both draws are always made, so the state of `noise` says nothing about the answer.
    keep, offset = noise.random(), noise.randrange(1, options)
    return answer if keep < truth_probability(epsilon, options) else (answer + offset) % options


def log_likelihood(reported: np.ndarray, epsilon: np.ndarray, options: int) -> np.ndarray:
    """[..., options]: how well each true answer explains a report, up to a constant."""
    strength = np.minimum(epsilon, 12.0)  # even an exact answer may have changed since
    return ((reported[..., None] == np.arange(options)) * strength[..., None]).astype(np.float32)
