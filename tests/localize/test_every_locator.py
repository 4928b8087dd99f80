"""What all predictors share, and what sets each surveyed method apart."""

import pickle
from functools import wraps
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from hierfast import localize
from hierfast.localize import ADSVM, MGOASVM, MPLRLoc, TermWeights, Tuned, hold_out
from hierfast.localize.tuning import METHODS
from tests.learn.contract import SINGLE_LABEL_CHECKS, with_binary_labels
from tests.localize.samples import awkward, counts

# The first expects ``scores > 0`` to be the rule, and the second a probability for each class.
UNMET_CHECKS = {"check_classifier_multioutput", "check_decision_proba_consistency"}
UNMET_CHECKS |= SINGLE_LABEL_CHECKS
MODELS = {name: make() for name, make in METHODS.items()} | {"tuned": Tuned(ADSVM(), cv=2)}
MODELS["chain-ensemble"].set_params(n_chains=2)
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_learns_from_dense_and_sparse_alike(model):
    (X, Y), new = counts(160), counts(seed=1)
    dense = clone(model).fit(X, Y)
    other = pickle.loads(pickle.dumps(clone(model).fit(sparse.csc_matrix(X), sparse.coo_array(Y))))
    np.testing.assert_array_equal(dense.decision_function(new[0]), other.decision_function(new[0]))
    assert dense.score(*new) > 0.55


@each_model
def test_a_protein_without_a_seen_term_gets_no_location(model):
    X, Y = awkward()
    X[:, 0] = 0
    model = clone(model).fit(X, Y[:, :6])
    new = np.r_[np.eye(X.shape[1])[:2], X[8:9]]
    assert model.usable(new).tolist() == model.predict(new).any(axis=1).tolist() == [0, 1, 0]
    assert not model.predict(-100 * X)[:, 4].any()  # no training protein is there


@each_model
@pytest.mark.parametrize("Y", [[[1], [0], [1]], [[1, 0]] * 3, [[1, 1], [0, 0], [1, 1]]], ids=str)
def test_takes_degenerate_labels(model, Y):
    assert clone(model).fit(np.eye(3), Y).predict(np.eye(3)).any(axis=1).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [MGOASVM(), ADSVM(cv=2), MPLRLoc(theta=1), TermWeights("idf")], ids=str
)
def test_passes_the_checks_of_scikit_learn(model, monkeypatch):
    monkeypatch.setattr(type(model), "fit", wraps(type(model).fit)(with_binary_labels(model)))
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert {name: failed[name] for name in failed.keys() - UNMET_CHECKS} == {}


def test_tuned_agrees_with_a_grid_search_and_is_calibrated():
    (X, Y), (new, truth) = counts(200), counts(2000, seed=1)
    model, grid = make_pipeline(TermWeights(), MGOASVM()), {"mgoasvm__C": [1e-3, 3]}
    tuned, search = Tuned(model, grid).fit(X, Y), GridSearchCV(model, grid, cv=2).fit(X, Y)
    assert tuned.best_params_ == search.best_params_ == {"mgoasvm__C": 3}
    np.testing.assert_array_equal(tuned.predict(new), search.predict(new))
    p = tuned.predict_proba(new)
    for low, high in (0, 0.2), (0.2, 0.8), (0.8, 1):
        inside = (low <= p) & (p <= high)
        assert truth[inside].mean() == pytest.approx(p[inside].mean(), abs=0.07)


def test_tuning_finds_nothing_in_noise(rng):
    X, Y = rng.random((80, 400)) < 0.05, np.eye(2)[rng.integers(2, size=80)]
    model = Tuned(make_pipeline(TermWeights("phi"), ADSVM()), cv=2)
    assert hold_out(model, X, Y).measures.actual_accuracy < 0.65


def test_term_weights():
    X, Y = counts()
    X[:, 0] = 0
    phi = np.abs(np.corrcoef(X[:, 1:].T > 0, Y.T)[:15, 15:]).max(axis=1)
    idf = 1 + np.log(61 / (1 + (X[:, 1:] > 0).sum(axis=0)))
    for weighting, weights in {"none": np.ones(15), "idf": idf, "phi": np.sqrt(phi)}.items():
        found = TermWeights(weighting).fit(X, Y).transform(np.ones((1, 16))).toarray()
        np.testing.assert_allclose(found[0], np.r_[0, weights] / np.linalg.norm(weights))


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
    monkeypatch.setattr("hierfast.localize.baselines._MOST_PASSES", 1)
    with pytest.raises(KeyboardInterrupt):
        localize.RankSVM().fit(X, Y)
