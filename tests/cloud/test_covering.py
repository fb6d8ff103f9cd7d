import numpy as np

from decocdr_ray.cloud.covering import choose_slates

SCORES = np.array([[6.0, 5, 4, 3, 2, 1, -np.inf]])
SHIFTS = np.array([[0.0, -9, 0, 0, 1, 1, 9]])


def test_the_first_half_is_the_best_and_the_rest_follows_the_reports():
    assert choose_slates(SCORES, SHIFTS, np.array([4]), boldness=5).tolist() == [[0, 1, 4, 5]]


def test_without_reports_or_boldness_a_slate_is_the_top_k():
    for shifts, boldness in ((0 * SHIFTS, 5), (SHIFTS, 1)):
        assert choose_slates(SCORES, shifts, np.array([4]), boldness).tolist() == [[0, 1, 2, 3]]


def test_each_user_gets_their_own_size_whoever_is_beside_them():
    both = choose_slates(SCORES.repeat(2, 0), SHIFTS.repeat(2, 0), np.array([2, 6]), boldness=5)
    assert both[0, :2].tolist() == [0, 4]
    assert both[1].tolist() == [0, 1, 2, 3, 4, 5]
