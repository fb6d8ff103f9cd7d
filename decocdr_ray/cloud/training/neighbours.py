"""Each item's nearest items by shared users."""

import numpy as np
import torch
from scipy import sparse

from decocdr_ray.cloud.log import Histories
from decocdr_ray.cloud.training import team

NEIGHBOURS = 48
_ITEMS_PER_USER = 200  # bounds the pairs that one user adds
_CHUNK = 4096  # rows at a time: their numbers must fit in the 12 top bits of a sort key


def find_neighbours(
    histories: Histories, users_of_item: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[items, NEIGHBOURS] rows and their cosines, filled for `rows` only.

    Each worker offers the strongest pairs among its own users, and the offers are summed.
    """
    items = len(users_of_item)
    kept = np.arange(len(histories.users)) - histories.offsets[histories.users] < _ITEMS_PER_USER
    users, used = histories.users[kept], histories.entries.items[kept]
    # A pair means less from a user who has many.
    weights = (1 + histories.lengths[users] / 10) ** -0.25 / np.sqrt(users_of_item[used] + 2)
    shape = len(histories.lengths), items
    by_user = sparse.csr_array((weights.astype(np.float32), (users, used)), shape)
    by_item = by_user.T.tocsr()
    neighbours = np.zeros((items, NEIGHBOURS), np.int32)
    affinities = np.zeros((items, NEIGHBOURS), np.float16)
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        pairs = (by_item[chunk] @ by_user).tocoo()
        pairs.data[chunk[pairs.row] == pairs.col] = 0
        row, _, column, cosine = _strongest(pairs)
        row, column, cosine = (
            team.concatenate(torch.tensor(x)).numpy() for x in (row, column, cosine)
        )
        offers = sparse.csr_array((cosine, (row, column)), pairs.shape).tocoo()
        row, place, column, cosine = _strongest(offers)
        neighbours[chunk[row], place], affinities[chunk[row], place] = column, cosine
    return neighbours, affinities


def _strongest(pairs: sparse.coo_array) -> tuple[np.ndarray, ...]:
    """Row, place in the row, column and value of each row's largest values, which are in [0, 1]."""
    # One sort of packed integers is many times faster than a lexicographic sort.
    steps = (1 << 20) - 1
    weakness = np.round((1 - pairs.data.clip(max=1)) * steps).astype(np.uint64)
    keys = np.sort(pairs.row.astype(np.uint64) << 52 | weakness << 32 | pairs.col.astype(np.uint64))
    row = (keys >> 52).astype(np.int64)
    place = np.arange(len(row)) - np.searchsorted(row, np.arange(pairs.shape[0]))[row]
    kept = place < NEIGHBOURS
    keys = keys[kept]
    values = 1 - (keys >> 32 & steps) / steps
    return row[kept], place[kept], (keys & 0xFFFFFFFF).astype(np.int64), values.astype(np.float32)
