import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import hierfast as hf
from hierfast.learn.similarity import HierarchicalKernelRidge, NearestProfiles, nearest_neighbours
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
    points = model.fit(X[:50], Y[:50]).scaling_.transform(X)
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
    K, L = model.kernel_(model.scaling_.transform(X)), model.kernel_(model.kernel_.landmarks)
    K, L = np.c_[K, np.ones(70)], np.pad(L + 1e-4 * np.eye(len(L)), (0, 1))
    for left in (groups == group for group in range(21)):
        coef = np.linalg.solve(K[~left].T @ K[~left] + 0.5 * L, K[~left].T @ Y[~left])
        expected = np.clip(K[left] @ coef, 0, 1)
        np.testing.assert_allclose(model.oob_decision_function_[left], expected, atol=1e-3)


def test_sums_over_blocks_give_the_penalised_least_squares_fit():
    X, Y = toy_data(1300)
    model = HierarchicalKernelRidge(alphas=(2,), n_components=20, random_state=0).fit(X, Y)
    K, L = model.kernel_(model.scaling_.transform(X)), model.kernel_(model.kernel_.landmarks)
    residuals = Y[:, model.learned_] - K @ model.coef_ - model.intercept_
    np.testing.assert_allclose(K.T @ residuals, 2 * L @ model.coef_, atol=1e-3)
    np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-6)
    assert model.coef_.dtype == np.float32  # doubles would take twice the memory and time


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


class TestNearestProfiles(Contract):
    grid = {"n_neighbors": [10, 20]}  # noqa: RUF012
    test_shows_progress_only_on_request = None  # fitting only stores the proteins

    def make(self, ontology):
        return NearestProfiles(ontology, n_neighbors=15)


def on_a_circle(n_proteins):
    """Evenly spaced points, which scaling leaves in their order. Each has a term of its own."""
    angles = np.arange(n_proteins) * 2 * np.pi / n_proteins
    return np.c_[np.cos(angles), np.sin(angles)], np.eye(n_proteins)


def test_only_the_nearest_vote_and_the_nearer_weigh_more():
    X, Y = on_a_circle(12)
    model = NearestProfiles(n_neighbors=4, relevance=0).fit(X, Y)
    (votes,) = model.predict_proba([[np.cos(0.1), np.sin(0.1)]])
    assert votes[0] > votes[1] > votes[11] > votes[2] > 1e-20 > votes[3:11].max()
    assert votes.sum() == pytest.approx(1)


def test_a_neighbour_weighs_the_square_of_its_lead_over_the_last():
    X, Y = on_a_circle(4)  # the cosines with the first are 1, 0, -1 and 0
    votes = NearestProfiles(n_neighbors=4, relevance=0).fit(X, Y).predict_proba(X[:1])
    np.testing.assert_allclose(votes, [[4 / 6, 1 / 6, 0, 1 / 6]], atol=0.002)


@pytest.mark.parametrize("n_neighbors", [3, 100])
@pytest.mark.parametrize("group_size", [1, 3])
def test_held_out_scores_get_no_vote_from_their_own_group(n_neighbors, group_size):
    (X, Y), groups = on_a_circle(12), np.arange(12) // group_size
    model = NearestProfiles(n_neighbors=n_neighbors, relevance=0, oob_score=True)
    votes = model.fit(X, Y, groups).oob_decision_function_
    assert votes[groups[:, None] == groups].max() < 1e-20
    np.testing.assert_allclose(votes.sum(axis=1), 1, rtol=1e-5)
    assert votes[2].argmax() in (1, 3)


def test_ties_share_the_vote():
    model = NearestProfiles(n_neighbors=1).fit([[0], [0], [0], [0], [1]], [[1], [0], [0], [0], [1]])
    np.testing.assert_allclose(model.predict_proba([[0]]), 0.25)


@pytest.mark.parametrize("kind", [np.asarray, lambda X: normalize(sparse.csr_array(X))])
def test_the_search_equals_that_of_scikit_learn(kind, rng, monkeypatch):
    monkeypatch.setattr("hierfast.learn.similarity._BLOCK_PAIRS", 300)
    queries, points = (kind(rng.random((n, 5), np.float32)) for n in (20, 60))
    expected = (
        NearestNeighbors(n_neighbors=4).fit(points).kneighbors_graph(queries, mode="distance")
    )
    found = nearest_neighbours(queries, points, 4)
    np.testing.assert_allclose(found.toarray(), expected.toarray() ** 2, atol=1e-5)
    assert nearest_neighbours(queries, points, 100).nnz == 20 * 60


def test_the_search_gives_a_tie_to_the_earlier_point():
    points = np.float32([[1], [0], [0], [0]])
    assert nearest_neighbours(points[1:2], points, 2).indices.tolist() == [1, 2]
