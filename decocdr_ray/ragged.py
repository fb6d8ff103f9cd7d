"""Rows of different lengths, held as one flat array and offsets."""

import numpy as np


def offsets_of(sorted_owners: np.ndarray, owners: int) -> np.ndarray:
    """[owners + 1]: where each owner's run begins."""
    return np.concatenate([[0], np.cumsum(np.bincount(sorted_owners, minlength=owners))])


def sort_with_order(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers sorted stably, and where each was. Several times faster than `argsort`."""
    keys = np.sort(rows.astype(np.int64) << 32 | np.arange(len(rows)))
    return keys >> 32, keys & 0xFFFFFFFF


def starts_of_runs(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def padded_places(
    starts: np.ndarray, stops: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, width] places in the flat array (0 in the padding), and which of them are real.

    The width is that of the longest row, at least 1 and at most `limit`.
    """
    width = int(np.clip((stops - starts).max(initial=1), 1, limit))
    places = starts[:, None] + np.arange(width)
    real = places < stops[:, None]
    return places * real, real


def take_padded(values: np.ndarray, places: np.ndarray, real: np.ndarray) -> np.ndarray:
    """`values` at `places`, with zeros in the padding."""
    taken = np.zeros(places.shape + values.shape[1:], values.dtype)
    taken[real] = values[places[real]]
    return taken


def relative_ages(times: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Along each padded row: 0 for the newest and 1 for the oldest."""
    newest = times.max(axis=-1, keepdims=True, where=real, initial=-np.inf)
    ages = np.where(real, newest - times, 0)
    return (ages / ages.max(axis=-1, keepdims=True).clip(min=1e-12)).astype(np.float32)
