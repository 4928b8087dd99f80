"""What all predictors accuracy."""

import pickle
from functools import wraps

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from hierfast.localize import ADSVM, MGOASVM, MPLRLoc, TermWeights, Tuned
from hierfast.localize.model import METHODS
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
