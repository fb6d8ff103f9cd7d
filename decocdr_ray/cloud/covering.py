"""Which candidates make up a slate."""

import numpy as np


def choose_slates(
    scores: np.ndarray, shifts: np.ndarray, sizes: np.ndarray, boldness: float
) -> np.ndarray:
    """[users, largest size]: the places of the chosen candidates, best first.

    Half of a slate is the best by `scores`. The rest covers what the device may prefer, since it
    knows more than it has reported: there, the `shifts` that are part of `scores` count
    `boldness` times.
    """
    order = np.argsort(-scores, axis=1, kind="stable")
    if shifts.any():
        bold = np.take_along_axis(scores + (boldness - 1) * shifts, order, axis=1)
        bold[np.arange(bold.shape[1]) < (sizes[:, None] + 1) // 2] = np.inf
        ranks = np.argsort(-bold, axis=1, kind="stable").argsort(axis=1)
        chosen_first = np.argsort(ranks >= sizes[:, None], axis=1, kind="stable")
        order = np.take_along_axis(order, chosen_first, axis=1)
    return order[:, : sizes.max()]
