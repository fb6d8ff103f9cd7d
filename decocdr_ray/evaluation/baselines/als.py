"""Weighted matrix factorization, from the library implicit."""

from typing import ClassVar

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from decocdr_ray.evaluation.baselines.coded import Coded, Scorer
from decocdr_ray.evaluation.baselines.tuning import Baseline, Context, Options


class ALS(Baseline):
    """A user of whom it knows nothing gets the popular items."""

    name = "ALS"
    grid: ClassVar = {"regularization": (30, 3, 100), "alpha": (30, 5), "factors": (32, 8, 96)}

    def train(self, data: Coded, options: Options, context: Context) -> Scorer:
        taken = sparse.hstack([data.target, *data.local], format="csr")
        taken.data = 1 + np.log(taken.data)
        with threadpool_limits(1):
            model = AlternatingLeastSquares(**options, num_threads=1, random_state=context.seed)
            model.fit(taken, show_progress=False)
        items, popularity = model.item_factors[: len(data.item_ids)], data.target.getnnz(axis=0)
        known = taken.getnnz(axis=1)[:, None] > 0
        return lambda users: np.where(known[users], model.user_factors[users] @ items.T, popularity)


class PooledALS(ALS):
    """One matrix holds the items of all domains."""

    name = "pooled ALS"
    family = "pooled"
