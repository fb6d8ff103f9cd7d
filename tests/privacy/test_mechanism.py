"""Two independent checks of epsilon, and broken mechanisms that must fail them."""

import math
import random

import numpy as np
import pytest
from scipy.stats import beta

from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.privacy.mechanism import randomize
from decocdr_ray.privacy.settings import PrivacySettings

GRID = 2**53  # `random()` is a whole multiple of 1 / GRID


class Scripted:
    """Noise that gives the draws it is told to."""

    def __init__(self, uniform, choice):
        self._uniform, self._choice, self.choices = uniform, choice, 1

    def random(self):
        return self._uniform / GRID

    def randrange(self, start, stop):
        self.choices = stop - start
        return start + self._choice


def exact_epsilon(mechanism, options, epsilon):
    """Counts the draws behind each output, finding by bisection where the output changes."""
    ways = np.zeros((options, options), object)
    for answer in range(options):
        mechanism(answer, options, epsilon, probe := Scripted(GRID - 1, 0))
        for choice in range(probe.choices):

            def output(uniform, answer=answer, choice=choice):
                return mechanism(answer, options, epsilon, Scripted(uniform, choice))

            low, high = 0, GRID
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if output(middle) == output(0) else (low, middle)
            ways[answer, output(0)] += high / probe.choices
            ways[answer, output(GRID - 1)] += (GRID - high) / probe.choices
    return max(math.log(max(w) / min(w)) if min(w) else math.inf for w in ways.T)


def measured_epsilon(mechanism, options, epsilon, noise, draws=40_000):
    """Bounds on epsilon from real outputs, by Clopper-Pearson intervals that err 1 in 10^9."""
    counts = np.array(
        [
            np.bincount(
                [mechanism(a, options, epsilon, noise) for _ in range(draws)], None, options
            )
            for a in (0, options - 1)
        ]
    )
    low = np.nan_to_num(beta.ppf(1e-9, counts, draws - counts + 1))
    high = np.nan_to_num(beta.isf(1e-9, counts + 1, draws - counts), nan=1)
    with np.errstate(divide="ignore"):
        return np.log(low / high[::-1]).max(), np.log(high / low[::-1]).max()


def through_the_ledger(answer, options, epsilon, noise):
    settings = PrivacySettings(report_epsilon=epsilon, window_epsilon=20)
    return Ledger().release([answer], options, settings, 0, noise).answer


@pytest.mark.parametrize(("epsilon", "options"), [(4, 25), (1, 2), (0.01, 7), (20, 25)])
def test_the_exact_ratio_of_probabilities_is_e_to_the_epsilon(epsilon, options):
    assert exact_epsilon(through_the_ledger, options, epsilon) == pytest.approx(epsilon, abs=1e-7)


@pytest.mark.parametrize("noise", [random.Random(0), random.SystemRandom()], ids=["seed", "system"])
@pytest.mark.parametrize(("epsilon", "options"), [(4, 25), (1, 2)])
def test_real_outputs_show_the_stated_epsilon(epsilon, options, noise):
    low, high = measured_epsilon(randomize, options, epsilon, noise)
    assert epsilon - 0.7 < low <= epsilon <= high < epsilon + 0.7


def forgets_the_other_options(answer, options, epsilon, noise):
    keep, offset = noise.random(), noise.randrange(1, options)
    return answer if keep < 1 / (1 + math.exp(-epsilon)) else (answer + offset) % options


def never_lies_towards_none(answer, options, epsilon, noise):
    reported = randomize(answer, options, epsilon, noise)
    return answer if reported == options - 1 else reported


def spends_a_quarter_more(answer, options, epsilon, noise):
    return randomize(answer, options, 1.25 * epsilon, noise)


@pytest.mark.parametrize(
    "broken", [forgets_the_other_options, never_lies_towards_none, spends_a_quarter_more]
)
def test_a_broken_mechanism_fails_both_checks(broken):
    assert exact_epsilon(broken, 25, 4) > 4.5
    assert measured_epsilon(broken, 25, 4, random.Random(0))[0] > 4
