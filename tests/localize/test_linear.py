"""The chapter's four predictors, against scikit-learn and against refitting."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

import hierfast as hf
from hierfast.io.arff import read_arff
from hierfast.localize import ADSVM, GOASVM, MGOASVM, MPLRLoc, TermWeights, hold_out, linear
from tests.localize.samples import awkward, counts

SETS = {
    "counts": counts(),
    "awkward": (awkward()[0], awkward()[1][:, [0, 1, 5, 6]]),
    "off centre": (np.random.default_rng(0).normal(20, size=(60, 3)), counts()[1]),
    "no terms": (np.zeros((60, 2)), counts()[1]),
}


def peer_scores(peer, X, Y):
    return np.column_stack([peer.fit(X, y).decision_function(X) for y in Y.T])


def refitted(model, X, Y):
    return hold_out(model, X, Y, list(LeaveOneOut().split(X)))


@pytest.mark.parametrize("C", [0.001, 0.1, 10])
@pytest.mark.parametrize("name", SETS)
def test_svms_equal_those_of_scikit_learn(name, C):
    X, Y = SETS[name]
    # SVC keeps its kernel in single precision, so it needs centred features.
    expected = peer_scores(SVC(C=C, kernel="linear", tol=1e-5), X - X.mean(axis=0), Y)
    found = MGOASVM(C, tol=1e-7).fit(X, Y).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("rho", [0.01, 1, 100])
@pytest.mark.parametrize("name", SETS)
def test_regressions_equal_those_of_scikit_learn(name, rho):
    X, Y = SETS[name]
    expected = peer_scores(LogisticRegression(C=1 / rho, solver="newton-cholesky", tol=1e-12), X, Y)
    model = MPLRLoc(rho, 1).fit(X, Y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X), 1 / (1 + np.exp(-expected)), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        MGOASVM(0.001, tol=1e-8),
        GOASVM(0.1, tol=1e-8),
        ADSVM(10, 0.001, tol=1e-8),
        MPLRLoc(1, 0.5),
        MPLRLoc(0.001, 0.5),
        make_pipeline(Normalizer(), MGOASVM(tol=1e-8)),
    ],
    ids=str,
)
def test_fast_leave_one_out_equals_refitting(model, monkeypatch):
    X, Y = awkward()
    slow = refitted(model, X, Y)
    monkeypatch.setattr("hierfast.localize.base.Locator.fit", None)
    fast = hold_out(model, X, Y, "loo")
    np.testing.assert_allclose(fast.scores, slow.scores, atol=1e-3)
    np.testing.assert_array_equal(fast.predicted, slow.predicted)
    assert np.flatnonzero(~fast.usable).tolist() == np.flatnonzero(~slow.usable).tolist() == [8, 9]


@pytest.mark.parametrize(
    "model",
    [ADSVM(0.3, cv=2), MPLRLoc(cv=2), make_pipeline(TermWeights("phi"), MGOASVM())],
    ids=str,
)
def test_leave_one_out_chooses_and_weights_without_the_protein(model):
    X, Y = counts(24)
    fast, slow = hold_out(model, X, Y, "loo"), refitted(model, X, Y)
    np.testing.assert_allclose(fast.scores, slow.scores, atol=2e-3)
    np.testing.assert_array_equal(fast.predicted, slow.predicted)


@pytest.mark.parametrize("model", [MGOASVM(), MPLRLoc(theta=1)], ids=str)
def test_leave_one_out_of_two_and_at_any_n_jobs(model):
    assert hold_out(model, [[1], [2]], np.eye(2), "loo").predicted.tolist() == [[0, 1], [1, 0]]
    one, many = (hold_out(model.set_params(n_jobs=n), *counts(200), "loo") for n in (1, 3))
    np.testing.assert_array_equal(one.scores, many.scores)


@pytest.mark.parametrize("kind", [ADSVM, MPLRLoc])
def test_theta_is_the_best_in_inner_folds_and_a_sweep_refits_nothing(kind, monkeypatch):
    X, Y = counts(120)
    solved, solve = [], kind._solve
    monkeypatch.setattr(kind, "_solve", lambda *given: solved.append(1) or solve(*given))
    model = kind(cv=3).fit(X, Y)
    assert len(solved) == 1 + 3
    right = {theta: hold_out(kind(theta=theta), X, Y, 3).n_exact for theta in kind.thetas}
    assert right[model.theta_] == max(right.values()) > min(right.values())


def test_slices_of_work_give_the_same_bits(monkeypatch):
    whole = MGOASVM().fit(*counts()).coef_
    monkeypatch.setattr("hierfast.localize.linear._SLICE", 2000)
    np.testing.assert_array_equal(MGOASVM().fit(*counts()).coef_, whole)


def test_says_when_it_stops_early(monkeypatch, caplog):
    monkeypatch.setattr("hierfast.localize.linear._SLICE", 1)
    monkeypatch.setattr("hierfast.localize.linear._MAX_PASSES", 0)
    MGOASVM(100, tol=1e-12).fit(*counts())
    assert "did not converge" in caplog.text


@pytest.mark.parametrize(
    ("model", "message"),
    [(MGOASVM(0), "C is"), (ADSVM(theta=2), "theta"), (MPLRLoc(-1), "rho"), (ADSVM(cv="x"), "cv")],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(hf.InputError, match=message):
        model.fit(*counts())


def test_bad_features_and_folds_are_refused(monkeypatch):
    X, Y = counts()
    broken = csr_array(X)
    broken.indices[0] = 99
    with pytest.raises(ValueError, match="indices"):
        MGOASVM().fit(broken, Y)
    with pytest.raises(hf.InputError, match="Scale"):
        MGOASVM().fit(X * 1e200, Y)
    with pytest.raises(hf.InputError, match="exactly once"):
        hold_out(MGOASVM(), X, Y, [(np.arange(30), np.arange(30, 60))])
    monkeypatch.setattr(linear, "MAX_VECTORS", 10)
    with pytest.raises(hf.InputError, match="number of folds"):
        hold_out(MPLRLoc(), X, Y, "loo")


def test_the_virus_set_gives_the_figure_of_scikit_learn(real_data):
    data = read_arff(real_data / "public/localization/VirusGO.arff.gz")
    expected = peer_scores(SVC(C=0.1, kernel="linear", tol=1e-6), data.X, data.Y)
    found = MGOASVM(C=0.1).fit(data.X, data.Y).decision_function(data.X)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert hold_out(MGOASVM(C=0.1), data.X, data.Y, "loo").n_exact == 177
