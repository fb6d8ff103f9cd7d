import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from decocdr_ray.evaluation.metrics import per_user_metrics

POOL = 60


@pytest.mark.parametrize("seed", range(20))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    listed, wanted = (
        rng.permutation(POOL)[: rng.integers(10, 40)],
        rng.permutation(POOL)[: seed + 1],
    )
    lists = pl.DataFrame({"user_id": "u", "item_id": listed}).with_row_index("rank", 1)
    truth = pl.DataFrame({"user_id": "u", "item_id": wanted})
    found = per_user_metrics(lists, truth, pl.DataFrame({"user_id": "u", "items": POOL}))
    scores, labels = np.zeros(POOL), np.isin(np.arange(POOL), wanted)
    scores[listed] = np.arange(len(listed), 0, -1)
    assert found["ndcg"].item() == pytest.approx(ndcg_score([labels], [scores], k=10))
    assert found["auc"].item() == pytest.approx(roc_auc_score(labels, scores))
    assert found["recall"].item() == pytest.approx(np.isin(wanted, listed[:10]).mean())


def test_a_user_without_a_list_scores_zero_and_chance():
    lists = pl.DataFrame({"user_id": "other", "item_id": 1, "rank": 1})
    truth = pl.DataFrame({"user_id": "u", "item_id": 1})
    found = per_user_metrics(lists, truth, pl.DataFrame({"user_id": "u", "items": POOL}))
    assert found.rows() == [("u", 0, 0, 0.5)]
