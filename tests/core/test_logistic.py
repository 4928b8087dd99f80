import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from hierfast.core.logistic import fit_logistic_map, fit_sigmoids


def test_reaches_the_optimum_of_scikit_learn(rng):
    design, weights = 5 * rng.normal(size=(2, 3, 200)), rng.uniform(0.1, 3, 200)
    truth = design[:, 0] + rng.normal(size=(2, 200)) > 0
    found = fit_logistic_map(design, truth, 0, 2.0, weights).coef
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8)
    expected = [peer.fit(X.T, y, weights).coef_[0] for X, y in zip(design, truth, strict=True)]
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize("form", [np.asarray, np.float32, csr_array])
@pytest.mark.parametrize("cells", [100, 10_000])
def test_one_problem_with_a_free_intercept_from_a_bad_start(rng, monkeypatch, form, cells):
    monkeypatch.setattr("hierfast.core.logistic._BLOCK_CELLS", cells)
    X = rng.normal(size=(200, 3)) * (rng.random((200, 3)) < 0.5)
    y = X[:, 0] + rng.normal(size=200) > 1
    design = form(np.column_stack([X, np.ones(200)])).T
    found = fit_logistic_map(design, y, 0, [1, 1, 1, 0], start=[-9, 9, 9, 9], tol=1e-12).coef
    peer = LogisticRegression(tol=1e-10).fit(X, y)
    np.testing.assert_allclose(found, np.append(peer.coef_, peer.intercept_), atol=1e-4)


def test_each_problem_has_its_own_prior_and_stops_by_itself(rng):
    design, truth = rng.normal(size=(4, 2, 50)), rng.random((4, 50)) < 0.3
    centre, penalty = 3 * rng.normal(size=(4, 2)), rng.uniform(0.1, 9, (4, 2))
    weights = np.array([[0], [1], [5], [50]])
    together = fit_logistic_map(design, truth, centre, penalty, weights)
    np.testing.assert_array_equal(together.coef[0], centre[0])
    assert together.n_steps[0] == 0
    for k in range(4):
        alone = fit_logistic_map(design[k], truth[k], centre[k], penalty[k], weights[k])
        np.testing.assert_allclose(alone.coef, together.coef[k], atol=1e-12)
        assert alone.n_steps == together.n_steps[k]
    limited = fit_logistic_map(design, truth, centre, penalty, weights, max_iter=1)
    assert limited.n_steps.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("signal", [3, 0, -3])
def test_sigmoids_minimise_platts_objective_with_a_rising_slope(rng, signal):
    x, weights = rng.normal(7, 4, 300), rng.uniform(0.1, 3, 300)
    y = signal * (x - 7) / 4 + rng.logistic(size=300) > 1
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))

    def objective(line):
        z = line[0] * x + line[1]
        log_loss = np.average(np.logaddexp(0, z) - targets * z, weights=weights)
        return 300 * log_loss + (line[0] * x.std() - 1) ** 2 / 2

    expected = minimize(objective, [1, 0], bounds=[(0.01 / x.std(), None), (None, None)], tol=1e-12)
    np.testing.assert_allclose(fit_sigmoids(x, y, weights), expected.x, atol=1e-3)


def test_sigmoids_leave_out_missing_and_weightless_examples():
    x = np.array([[1, 2, 3, np.nan, 9], [np.nan] * 5, [0.1, 0.1, 0.1, np.inf, 5]])
    found = fit_sigmoids(x, [0, 1, 1, 0, 0], [1, 1, 1, 1, 0])
    np.testing.assert_allclose(found[:, 0], fit_sigmoids([1, 2, 3], [0, 1, 1]))
    assert np.isnan(found[:, 1]).all()
    assert found[0, 2] == pytest.approx(1)
