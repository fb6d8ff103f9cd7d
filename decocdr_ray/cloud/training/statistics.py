"""What the events before one moment say about each item."""

import numpy as np
import torch

from decocdr_ray.cloud.log import Histories
from decocdr_ray.cloud.training import team
from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import kernel_count, kernels, log_density

_HALF_LIVES = (1 / 4, 1 / 16, 1 / 64, 1 / 256)  # of the log's span
_REFERENCE_ITEMS = 512
_CHUNK = 256


class Popularity:
    def __init__(self, histories: Histories, items: int, now: float) -> None:
        rows, ages = histories.entries.items, now - histories.first_clocks
        weights = [
            np.ones(len(rows)),
            np.log(histories.entries.counts),
            ages,
            ages**2,
            *(0.5 ** (ages / half_life) for half_life in _HALF_LIVES),
        ]
        sums = team.total(np.stack([np.bincount(rows, weight, items) for weight in weights]))
        self.users, self._repeats, self._ages, self._squared_ages, *self._trends = sums

    @property
    def lately(self) -> np.ndarray:
        """A rough, positive rate of new users."""
        return self._trends[1] + 0.1 * self._trends[0] + 0.02

    def statistics(self, views: Views, packed: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[items, statistics], with the costly columns filled for `rows` only."""
        age = self._ages / self.users.clip(min=1)
        spread = np.sqrt((self._squared_ages / self.users.clip(min=1) - age**2).clip(min=0))
        counted = [
            np.log1p(self.users),
            np.log1p(self.users / (1 + 100 * spread)),  # a burst, such as a campaign
            np.log(age + 0.01),
            self._repeats / (self.users + 1),
            self.users == 0,
            np.log(spread + 0.002),
            *(np.log(trend + 0.1) for trend in self._trends),
        ]
        statistics = np.zeros((len(packed), len(counted) + kernel_count(views)), np.float32)
        statistics[:, : len(counted)] = np.stack(counted, axis=1)
        # Evenly spaced draws by popularity stand for where everybody goes.
        mass = np.cumsum(self.users + 1e-9)
        draws = np.searchsorted(mass, np.linspace(0, mass[-1], 2 * _REFERENCE_ITEMS + 1)[1::2])
        drawn, times = np.unique(draws, return_counts=True)
        reference, weights = views.unpack(packed[drawn]), torch.tensor(times)
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            closeness = kernels(views, views.unpack(packed[chunk]), reference)
            statistics[chunk, len(counted) :] = log_density(closeness, weights.float()).numpy()
        return statistics
