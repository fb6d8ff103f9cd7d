import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import ndcg_score, recall_score, roc_auc_score

from decocdr_ray.evaluation.method import Ranking
from decocdr_ray.evaluation.scoring import score
from decocdr_ray.evaluation.statistics import gain, in_words


def test_the_interval_is_that_of_a_paired_test():
    rng = np.random.default_rng(0)
    base = rng.exponential(size=500)
    values = base + rng.normal(0.02, 0.1, 500)
    found, expected = gain(values, base), stats.ttest_rel(values, base).confidence_interval()
    assert (found.difference.low, found.difference.high) == pytest.approx(expected, abs=0.001)
    assert (found.verdict, gain(base, values).verdict) == ("gain", "loss")
    assert found.ratio.value == pytest.approx(values.mean() / base.mean())


def test_noise_is_seldom_called_a_gain_or_a_loss():
    rng = np.random.default_rng(1)
    verdicts = [gain(*(rng.random((2, 200)) < 0.1) * 1.0).verdict for _ in range(300)]
    assert 0.9 < verdicts.count("within noise") / 300 < 0.99


def test_a_few_users_or_a_base_of_zero_claim_nothing_absurd():
    found = gain(np.ones(3), np.zeros(3))
    assert (found.verdict, found.ratio) == ("too few users", None)
    assert in_words(found) == "+1.0000 (+1.0000 to +1.0000)"


@pytest.mark.parametrize("candidates", ["pool", "sampled"])
def test_each_users_figures_agree_with_scikit_learn(bench_of, candidates):
    task = bench_of(users=25, candidates=candidates, negatives=50)[0].task
    rng, category = np.random.default_rng(0), dict(task.pool["item_id", "category"].rows())
    rows, expected = [], []
    for user in task.users:
        seen, wanted = (t.filter(user_id=user)["item_id"] for t in (task.seen, task.truth))
        offered = task.pool if task.candidates is None else task.candidates.filter(user_id=user)
        items = rng.permutation([item for item in offered["item_id"] if item not in seen])
        rows += [(user, item, rank) for rank, item in enumerate(items[:40].tolist(), 1)]
        labels, places = np.isin(items, wanted.to_list()), np.arange(len(items))
        kinds = [category[item] for item in items[:10]]
        expected.append(
            [
                ndcg_score([labels], [-places], k=10),
                recall_score(labels, places < 10),
                recall_score(labels, places < 40),
                roc_auc_score(labels, -places.clip(max=40)),
                sum(one != other for one in kinds for other in kinds) / 90,
            ]
        )
    lists = pl.DataFrame(rows, ["user_id", "item_id", "rank"], orient="row")
    found = score(task, Ranking("", "target", lists, None), "category")
    assert found.users.drop("user_id", "slice").to_numpy() == pytest.approx(np.array(expected))
    assert found.coverage == len({item for _, item, rank in rows if rank <= 10}) / 300
