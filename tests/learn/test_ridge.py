import numpy as np
import pytest
from scipy.spatial.distance import cdist

import hierfast as hf
from hierfast.learn.ridge import HierarchicalKernelRidge
from tests.learn.contract import TOY, Contract, toy_data


class TestKernelRidge(Contract):
    grid = {"gamma": [1, 4]}  # noqa: RUF012

    def make(self, ontology):
        return HierarchicalKernelRidge(ontology, alphas=(0.3, 3), random_state=0)


class TestNystroem(TestKernelRidge):
    def make(self, ontology):
        return super().make(ontology).set_params(n_components=60, gamma=1)


def naive(K, Y, new, alpha):
    """The dual equations, with a row and a column for the intercept."""
    ones = np.ones((len(K), 1))
    bordered = np.block([[K + alpha * np.eye(len(K)), ones], [ones.T, 0]])
    solution = np.linalg.solve(bordered, np.vstack([Y, 0 * Y[:1]]))
    return np.clip(new @ solution[:-1] + solution[-1], 0, 1)


@pytest.mark.parametrize(("kernel", "power"), [("rbf", 2), ("exponential", 1)])
@pytest.mark.parametrize("cosine", [False, True])
def test_equals_the_dual_solution_and_refitting_without_each_protein(kernel, power, cosine):
    X, Y = toy_data(70)
    X[1], Y = X[0], Y[:, 1:6]
    model = HierarchicalKernelRidge(kernel=kernel, cosine=cosine, alphas=(0.5,), oob_score=True)
    points = model.fit(X[:50], Y[:50]).scaling_(X)
    points /= np.linalg.norm(points, axis=1, keepdims=True) if cosine else 1
    distances = cdist(points, points[:50])
    K = np.exp(-4 * (distances / np.sqrt((distances[:50] ** 2).mean())) ** power)
    np.testing.assert_allclose(model.predict_proba(X), naive(K[:50], Y[:50], K, 0.5), atol=1e-3)
    for left, scores in enumerate(model.oob_decision_function_):
        rest = np.delete(np.arange(50), left)
        expected = naive(K[np.ix_(rest, rest)], Y[rest], K[left, rest], 0.5)
        np.testing.assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("n_components", [5, 70])
def test_leaving_a_group_out_equals_refitting_without_it(n_components):
    (X, Y), groups = toy_data(70), np.minimum(np.arange(70) % 35, 20)
    model = HierarchicalKernelRidge(alphas=(0.5,), n_components=n_components, oob_score=True)
    model.set_params(random_state=0).fit(X, Y := Y[:, 1:6], groups)
    K, L = model.kernel_(model.scaling_(X)), model.kernel_(model.kernel_.landmarks)
    K, L = np.c_[K, np.ones(70)], np.pad(L + 1e-4 * np.eye(len(L)), (0, 1))
    for left in (groups == group for group in range(21)):
        coef = np.linalg.solve(K[~left].T @ K[~left] + 0.5 * L, K[~left].T @ Y[~left])
        expected = np.clip(K[left] @ coef, 0, 1)
        np.testing.assert_allclose(model.oob_decision_function_[left], expected, atol=1e-3)


def test_sums_over_blocks_give_the_penalised_least_squares_fit():
    X, Y = toy_data(1300)
    model = HierarchicalKernelRidge(alphas=(2,), n_components=20, random_state=0).fit(X, Y)
    K, L = model.kernel_(model.scaling_(X)), model.kernel_(model.kernel_.landmarks)
    residuals = Y[:, model.learned_] - K @ model.coef_ - model.intercept_
    np.testing.assert_allclose(K.T @ residuals, 2 * L @ model.coef_, atol=1e-3)
    np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-6)


def test_noise_gets_a_larger_penalty_than_signal():
    X, Y = toy_data()
    model = HierarchicalKernelRidge(TOY, random_state=0)
    assert model.fit(X, Y).alpha_ <= 1
    assert model.fit(X[::-1], Y).alpha_ >= 8


@pytest.mark.parametrize(
    "parameters", [{"kernel": "rfb"}, {"gamma": 0}, {"alphas": 1}, {"n_components": 0}]
)
def test_refuses_bad_parameters(parameters):
    with pytest.raises(hf.InputError, match=f"{next(iter(parameters))} is"):
        HierarchicalKernelRidge(TOY, **parameters).fit(*toy_data())
