import math
import random
from collections import Counter

import numpy as np
import pytest

from decocdr_ray.config import PrivacySettings
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.privacy.mechanism import log_likelihood, randomize, truth_probability

DAY = 86_400


@pytest.mark.parametrize(("epsilon", "options"), [(4, 25), (1, 2), (0.5, 7)])
def test_no_output_is_more_than_e_to_the_epsilon_likelier_under_one_answer(epsilon, options):
    truth = truth_probability(epsilon, options)
    assert truth / ((1 - truth) / (options - 1)) == pytest.approx(math.exp(epsilon))

    noise, draws = random.Random(0), 60_000
    first, second = (
        Counter(randomize(answer, options, epsilon, noise) for _ in range(draws))
        for answer in (0, 1)
    )
    ratios = [abs(math.log(first[output] / second[output])) for output in range(options)]
    assert max(ratios) == pytest.approx(epsilon, abs=0.12)


def test_the_cloud_weighs_a_report_by_its_epsilon():
    assert log_likelihood(np.array([1]), np.array([4.0]), 3).tolist() == [[0, 4, 0]]


def test_an_answer_outside_the_options_is_refused():
    with pytest.raises(ValueError, match="not among"):
        randomize(25, 25, 4, random.Random(0))


def reports(ledger, days, **settings):
    noise, settings = random.Random(0), PrivacySettings(**settings)
    return [ledger.release([3, 5], 25, settings, day * DAY, noise) for day in days]


def test_the_default_budget_is_two_reports_in_thirty_days_and_eight_ever():
    days = range(400)
    sent = [day for day, report in zip(days, reports(Ledger(), days), strict=True) if report]
    assert sent == [0, 1, 30, 31, 60, 61, 90, 91]


def test_turning_the_clock_back_frees_no_budget():
    assert [bool(report) for report in reports(Ledger(), [100, 100, 0])] == [True, True, False]


def test_a_report_that_costs_more_than_the_budget_is_never_sent():
    assert reports(Ledger(), [0], report_epsilon=9) == [None]


def test_exact_feedback_tells_the_truth_and_uses_up_the_whole_budget():
    ledger = Ledger()
    sent = reports(ledger, [0, 0, 0], exact=True)
    assert [(report.question, report.answer) for report in sent] == [(0, 3), (1, 5), (0, 3)]
    assert reports(ledger, [1000]) == [None]
