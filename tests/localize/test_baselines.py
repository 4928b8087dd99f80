"""What sets each of the general multi-label methods apart."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from hierfast import localize
from tests.localize.samples import counts


def test_label_powerset_predicts_the_likeliest_set():
    X, Y = counts()
    sets, classes = np.unique(Y, axis=0, return_inverse=True)
    expected = sets[LogisticRegression().fit(X, classes).predict(X + 1)]
    np.testing.assert_array_equal(localize.LabelPowerset().fit(X, Y).predict(X + 1), expected)


def test_a_chain_passes_labels_on(rng):
    X = rng.normal(size=(200, 2))
    first = X.all(axis=1) & (X.sum(axis=1) > 0)
    Y = np.c_[first, first]
    alone = localize.BinaryRelevance().fit(X, Y).predict_proba(X)
    chained = localize.ClassifierChains(n_chains=1).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(alone[:, 0], alone[:, 1])
    assert np.abs(chained - Y).sum() < 0.9 * np.abs(alone - Y).sum()


def test_one_round_of_boosting_votes_half_the_log_odds():
    X, Y = [[1, 1], [1, 0], [1, 1], [0, 0], [0, 1]], [[1], [1], [1], [0], [0]]
    scores = localize.AdaBoostMH(1).fit(X, Y).decision_function([[1, 0], [0, 1]])
    np.testing.assert_allclose(scores.ravel(), np.log([4, 1 / 3]) / 2)


def test_the_ranking_svm_solves_its_dual():
    X, Y = counts(12)
    rows = np.c_[X, np.ones(12)]
    pairs = [(i, k, m) for i, y in enumerate(Y) for k in np.where(y)[0] for m in np.where(~y)[0]]
    A = np.array([np.kron(np.eye(4)[k] - np.eye(4)[m], rows[i]) for i, k, m in pairs])
    bounds = [(0, 0.1 / (Y[i].sum() * (~Y[i]).sum())) for i, _, _ in pairs]
    dual = minimize(lambda a: a @ A @ A.T @ a / 2 - a.sum(), np.zeros(len(A)), bounds=bounds)
    model = localize.RankSVM(0.1).fit(X, Y)
    expected = (dual.x @ A).reshape(4, -1)[:, np.r_[model.seen_, True]]
    np.testing.assert_allclose(model.coef_, expected, atol=5e-3)


def test_the_ranking_svm_works_in_slices_and_stops_between_them(monkeypatch):
    X, Y = counts()
    whole = localize.RankSVM().fit(X, Y).coef_
    monkeypatch.setattr("hierfast.localize.baselines._SLICE", 300)
    np.testing.assert_allclose(localize.RankSVM().fit(X, Y).coef_, whole, atol=0.02)
    monkeypatch.setattr(
        "hierfast.localize.baselines.stop_if_abandoned", Mock(side_effect=[None, KeyboardInterrupt])
    )
    monkeypatch.setattr("hierfast.localize.baselines._MAX_PASSES", 1)
    with pytest.raises(KeyboardInterrupt):
        localize.RankSVM().fit(X, Y)
