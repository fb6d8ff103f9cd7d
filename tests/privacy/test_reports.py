import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.privacy.mechanism import log_likelihood, randomize
from decocdr_ray.privacy.settings import PrivacySettings

DAY = 86_400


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


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 200), st.floats(0.1, 9)), max_size=60))
def test_no_order_of_dates_and_costs_overspends_a_lifetime(attempts):
    ledger = Ledger()
    sent = [reports(ledger, [day], report_epsilon=cost)[0] for day, cost in attempts]
    assert sum(report.epsilon for report in sent if report) <= 32 + 1e-6


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 200), st.floats(0.1, 9)), max_size=60))
def test_no_thirty_days_hold_more_than_the_window_s_budget(attempts):
    ledger = Ledger()
    sent = [(day, reports(ledger, [day], report_epsilon=cost)[0]) for day, cost in sorted(attempts)]
    for start in range(200):
        assert sum(r.epsilon for day, r in sent if r and start <= day < start + 30) <= 8 + 1e-6
