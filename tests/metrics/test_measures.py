import numpy as np
import pytest
from scipy.sparse import csr_array, csr_matrix
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

import hierfast as hf
from hierfast.metrics import rank_terms


@pytest.mark.parametrize("kind", [np.asarray, csr_array, csr_matrix])
@pytest.mark.parametrize("average", [None, "macro", "micro"])
@pytest.mark.parametrize("decimals", [1, 9])
def test_equals_scikit_learn(rng, monkeypatch, kind, average, decimals):
    monkeypatch.setattr("hierfast.metrics.measures._BLOCK_SCORES", 100)
    truth = rng.random((60, 7)) < 0.3
    scores = (rng.normal(size=truth.shape) + truth).round(decimals) * (rng.random((60, 7)) < 0.7)
    found = rank_terms(kind(truth), kind(scores), average)
    assert found.auroc == pytest.approx(roc_auc_score(truth, scores, average=average))
    expected = average_precision_score(truth, scores, average=average)
    assert found.average_precision == pytest.approx(expected)


@pytest.mark.parametrize("recall", [0.1, 0.5, 1])
def test_precision_at_recall(rng, recall):
    truth, scores = rng.permutation(50) < 20, rng.random(50).round(1)
    precisions, recalls, _ = precision_recall_curve(truth, scores)
    found = rank_terms(truth[:, None], scores[:, None], recall=recall).precision_at_recall
    assert found == pytest.approx([precisions[recalls >= recall].max()])


def test_undefined_terms_stay_out_of_the_mean():
    truth, scores = [[0, 1, 1], [0, 1, 0]], [[0.5, 0.5, 0.9], [0.1, 0.2, 0.3]]
    np.testing.assert_equal(rank_terms(truth, scores).auroc, [np.nan, np.nan, 1])
    assert rank_terms(truth, scores, "macro").auroc == 1


def test_minus_one_is_a_negative():
    assert rank_terms([[1], [-1]], [[0.2], [0.9]], "macro")[:2] == (0, 0.5)


def test_repeated_sparse_entries_add_up():
    scores = csr_array(([0.3, 0.3, 0.5], [0, 0, 0], [0, 2, 3]), (2, 1))
    assert rank_terms([[1], [0]], scores, "macro") == (1, 1, 1)


@pytest.mark.parametrize(("scores", "message"), [([[0.1, 0.2]], "one shape"), ([[np.nan]], "NaN")])
def test_bad_scores(scores, message):
    with pytest.raises(hf.InputError, match=message):
        rank_terms([[1]], scores)
