import numpy as np
import pytest
from scipy import sparse
from scipy.stats import binom

import hierfast as hf
from hierfast.learn.networks.scores import gaussian_field, htd_net, neighbour_vote
from tests.learn.contract import TOY, toy_data

N_NODES, LABELLED, QUERIES = 60, np.r_[30:5:-1, -1, 59], np.r_[-1, 0:60, 3]
each_function = pytest.mark.parametrize(
    "function", [neighbour_vote, gaussian_field, lambda *it, **how: htd_net(*it, TOY, **how)]
)


@pytest.fixture
def adjacency(rng):
    """Nodes 55 to 57 are joined only to each other, and 58 and 59 to nothing."""
    weights = np.triu(rng.random((N_NODES, N_NODES)) * (rng.random((N_NODES, N_NODES)) < 0.1), 1)
    weights[:, 55:] = 0
    weights[55, 56] = weights[56, 57] = 1
    return weights + weights.T


def naive_weights(adjacency, normalise):
    """With a last node for -1."""
    roots = np.sqrt(adjacency.sum(axis=1)) + 1e-300
    weights = adjacency / roots / roots[:, None] if normalise else adjacency
    return np.pad(weights / weights[weights > 0].mean(), (0, 1))


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("smoothing", [1e-3, 2])
def test_vote_and_field_equal_their_formulas(adjacency, rng, normalise, smoothing):
    Y = rng.random((len(LABELLED), 70)) < np.linspace(0, 1, 70)
    W, pull = naive_weights(adjacency, normalise), smoothing * Y.mean(axis=0)
    problem = sparse.csr_array(adjacency), LABELLED, sparse.csr_array(Y), QUERIES
    options = {"smoothing": smoothing, "normalise": normalise}

    votes = (W[:, LABELLED] @ Y + pull) / (W[:, LABELLED].sum(axis=1)[:, None] + smoothing)
    np.testing.assert_allclose(neighbour_vote(*problem, **options), votes[QUERIES], atol=1e-6)

    free, degrees = np.setdiff1d(np.arange(N_NODES), LABELLED), W.sum(axis=1) + smoothing
    system = (np.diag(degrees) - W)[np.ix_(free, free)]
    field = np.linalg.solve(system, W[np.ix_(free, LABELLED)] @ Y + pull)
    means = (W[:, LABELLED] @ Y + W[:, free] @ field + pull) / degrees[:, None]
    np.testing.assert_allclose(gaussian_field(*problem, **options), means[QUERIES], atol=3e-5)


def test_htd_net_equals_its_binomial_model(adjacency, monkeypatch):
    monkeypatch.setattr("hierfast.learn.networks.scores._BLOCK_TERMS", 4)
    W, Y = naive_weights(1.0 * (adjacency > 0), False), toy_data(len(LABELLED))[1] > 0
    among, edges = W[np.ix_(LABELLED, LABELLED)], W[np.ix_(QUERIES, LABELLED)]
    given = np.empty((len(QUERIES), len(TOY)))
    for term, has in enumerate(Y.T):
        could = Y[:, TOY.parent_csr[term]].all(axis=1)
        f = (has.sum() + 0.5) / (could.sum() + 1)
        rates = [(it @ among @ has + f) / (it @ among @ could + 1) for it in (has, could & ~has)]
        yes, no = (binom.pmf(edges @ has, edges @ could, rate) for rate in rates)
        given[:, term] = f * yes / (f * yes + (1 - f) * no)
    scores = htd_net(adjacency > 0, LABELLED, Y, QUERIES, TOY, smoothing=1)
    np.testing.assert_allclose(scores, hf.reconcile(given, TOY, "and"), atol=1e-6)


def test_blocks_of_terms_give_the_same_field(adjacency, rng, monkeypatch):
    problem = adjacency, LABELLED, rng.random((len(LABELLED), 100)) < 0.3, QUERIES
    expected = gaussian_field(*problem, n_jobs=1)
    monkeypatch.setattr("hierfast.learn.networks.scores._BLOCK_WORK", 1)
    np.testing.assert_array_equal(gaussian_field(*problem, n_jobs=3), expected)


def test_the_field_crosses_a_long_chain():
    chain = sparse.eye_array(201, k=1)
    scores = gaussian_field(chain, [0, 200], [[0], [1]], range(1, 200), smoothing=1e-9)
    np.testing.assert_allclose(scores[:, 0], np.arange(1, 200) / 200, atol=1e-3)


def test_a_field_that_is_not_solved_is_reported(adjacency, monkeypatch, caplog):
    monkeypatch.setattr("hierfast.learn.networks.scores._MAX_STEPS", 2)
    gaussian_field(adjacency, [6, 7], [[0], [1]], [0])
    assert "did not converge" in caplog.text


@each_function
def test_scale_direction_loops_and_threads_do_not_matter(adjacency, function, monkeypatch):
    rest = LABELLED, toy_data(len(LABELLED))[1], QUERIES
    expected = function(adjacency, *rest, n_jobs=1)
    monkeypatch.setattr("hierfast.learn.networks.scores._CHUNK_WORK", 50)
    np.testing.assert_array_equal(function(adjacency, *rest, n_jobs=3), expected)
    other = sparse.coo_matrix(1e200 * np.triu(adjacency) + np.eye(N_NODES))
    np.testing.assert_allclose(function(other, *rest), expected, atol=1e-6)


@each_function
def test_no_edges_no_queries_and_no_free_nodes(function):
    Y = toy_data(3)[1]
    assert np.ptp(function(np.zeros((4, 4)), [0, 1, 2], Y, [0, 3, -1]), axis=0).max() == 0
    assert function(np.ones((4, 4)), [0, 1, 2], Y, []).shape == (0, len(TOY))
    assert np.isfinite(function(np.ones((3, 3)), [0, 1, 2], Y, [0])).all()


@each_function
@pytest.mark.parametrize(
    ("adjacency", "labelled", "queries", "message"),
    [
        (np.ones((3, 2)), [0, 1], [0], "square"),
        (-np.ones((3, 3)), [0, 1], [0], "negative"),
        (np.ones((3, 3)), [0, 3], [0], "rows from 0 to 2"),
        (np.ones((3, 3)), [0, 1], [-2], "rows from 0 to 2"),
        (np.ones((3, 3)), [0, 1], [0.5], "rows from 0 to 2"),
        (np.ones((3, 3)), [0, 0], [1], "twice"),
        (np.ones((3, 3)), [0], [1], "2 rows of labels"),
    ],
)
def test_refusals(function, adjacency, labelled, queries, message):
    with pytest.raises(hf.InputError, match=message):
        function(adjacency, labelled, toy_data(2)[1], queries)
