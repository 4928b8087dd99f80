"""Every node of a grown tree, against a search of all splits on dense labels."""

import _thread
import threading
from dataclasses import replace
from functools import cache, partial
from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import entr

import hierfast as hf
from hierfast.learn.forest import HierarchicalForest, HierarchicalTree, term_weights
from tests.learn.contract import TOY, toy_data

toy_weights = cache(partial(term_weights, TOY))


def awkward_data(seed, n=70):
    """Ties, both signs, zeros and missing values, alone and mixed; labels are partly noise."""
    rng = np.random.default_rng(seed)
    X, Y = toy_data(n, seed)
    X = np.column_stack([X[:, :2], X[:, 2:].round(), X[:, 0] > 1, -abs(X[:, 1]), np.ones((n, 3))])
    X[:, [1, 3, 7]] *= rng.random((n, 3)) < 0.4
    X[:, [0, 3, 4, 8]] += np.where(rng.random((n, 4)) < 0.2, np.nan, 0)
    X[:, 9] = np.nan
    return X, hf.propagate(Y | (rng.random(Y.shape) < 0.05), TOY)


def impurity(model, Y, weights):
    shares = np.average(Y, axis=0, weights=weights)
    rest = 1 - shares.clip(max=1)
    each = entr(shares) + entr(rest) if model.criterion == "entropy" else shares * rest
    return weights.sum() * each @ toy_weights(model.w0)


def gain(model, Y, weights, left):
    sides = (impurity(model, Y[side], weights[side]) for side in (left, ~left))
    return impurity(model, Y, weights) - sum(sides)


def all_gains(model, X, Y, weights):
    return [
        gain(model, Y, weights, left)
        for values in X.T
        for cut in np.unique(values)
        for left in (values <= cut, ~(values > cut))
        if min(left.sum(), (~left).sum()) >= model.min_samples_leaf
    ]


def walk(trees, X, rows, place=0):
    """Each node, the `rows` that reach it, and which of those go left."""
    node = trees.nodes[place]
    if node["feature"] < 0:
        yield node, rows, None
        return
    values = X[rows, node["feature"]]
    left = np.where(np.isnan(values), node["missing_left"] == 1, values <= node["threshold"])
    yield node, rows, left
    yield from walk(trees, X, rows[left], node["next"])
    yield from walk(trees, X, rows[~left], node["next"] + 1)


def grown(ontology=TOY, **parameters):
    whole = {"significance": None, "min_samples_leaf": 1, "random_state": 0}
    return HierarchicalTree(ontology, **whole | parameters)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("criterion", ["variance", "entropy"])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(("seed", "least"), [(0, 1), (1, 4), (2, 2)])
def test_each_node_is_what_a_full_search_gives(kind, criterion, splitter, seed, least):
    X, Y = awkward_data(seed)
    weights = np.random.default_rng(seed).choice([0, 0.3, 1, 1] if seed else [1.0], len(X))
    model = grown(criterion=criterion, splitter=splitter, min_samples_leaf=least, w0=0.6)
    scores = model.fit(kind(X), Y, weights).predict_proba(kind(X))
    assert len(model.trees_.nodes) > 8
    for node, rows, left in walk(model.trees_, X, np.flatnonzero(weights)):
        assert node["size"] == len(rows) >= least
        labels, own = Y[rows], weights[rows]
        if left is None:
            expected = np.average(labels, axis=0, weights=own)
            np.testing.assert_allclose(scores[rows], [expected] * len(rows), atol=1e-6)
            if splitter == "best" and (labels != labels[0]).any():
                assert not all_gains(model, X[rows], labels, own)
        else:
            assert (labels != labels[0]).any()
            assert node["gain"] == pytest.approx(gain(model, labels, own, left), abs=1e-5)
            if splitter == "best":
                best = max(all_gains(model, X[rows], labels, own))
                assert node["gain"] == pytest.approx(best, abs=1e-5)


def test_a_term_weighs_w0_times_the_mean_of_its_parents():
    skip = hf.Ontology.from_edges(map(tuple, ["ab", "bc", "ac", "cd"]), terms=["e"])
    weights = dict(zip(skip.terms, term_weights(skip, 0.5), strict=True))
    assert weights == {"a": 1, "e": 1, "b": 0.5, "c": 0.375, "d": 0.1875}


def test_the_f_test_stops_at_its_level():
    X, Y = toy_data(60)
    X, ones = X[:, 4:], np.ones(60)
    stump = grown(max_depth=1).fit(X, Y)
    fall = float(stump.trees_.nodes["gain"][0])
    p = stats.f.sf(58 * fall / (impurity(stump, Y, ones) - fall), 1, 58)
    for level, n_nodes in [(p * 1.01, 3), (p * 0.99, 1)]:
        assert len(stump.set_params(significance=level).fit(X, Y).trees_.nodes) == n_nodes


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_features_that_do_not_vary_do_not_count(kind):
    X, Y = toy_data()
    padded = kind(np.column_stack([np.ones((240, 20)), np.zeros((240, 20)), X[:, :2]]))
    forest = HierarchicalForest(TOY, n_estimators=10, max_features=2, bootstrap=False, max_depth=1)
    trees = forest.fit(padded, Y).trees_
    assert len(set(trees.nodes["feature"][trees.roots])) == 1


def test_more_proteins_than_one_group_of_rank_bits(rng):
    X = rng.normal(size=(9000, 2))
    Y = (X[:, 1:] > [0.3, 2]).astype(int)
    for features in (X, sparse.csr_array(X)):
        model = grown(None).fit(features, Y)
        assert len(model.trees_.nodes) == 5
        np.testing.assert_array_equal(model.predict(features), Y)


def test_wide_sparse_features_give_a_deep_tree():
    X = sparse.eye_array(3000, 2_000_000, format="csr")
    Y = np.arange(3000)[:, None] % 2
    model = grown(None, max_features=1).fit(X, Y)
    assert len(model.trees_.nodes) > 3000
    np.testing.assert_array_equal(model.predict(X), Y)


def test_stored_zeros_and_repeated_entries_mean_what_they_do_in_scipy():
    X = sparse.csr_array(([0.0, 1, -1, 1, 1, 2], [0] * 6, [0, 1, 3, 3, 5, 6]), (5, 1))
    model = grown(None).fit(X, [[0], [0], [0], [1], [1]])
    assert model.trees_.nodes["threshold"].tolist() == [1, 0, 0]
    assert model.predict(X).ravel().tolist() == [0, 0, 0, 1, 1]
    assert X.nnz == 6


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_extreme_and_adjacent_values_are_told_apart(kind, splitter):
    most = np.finfo(float).max
    X = np.array([[-most, -5e-324, 0, 5e-324, 1e-200, 1, 1 + 2e-16, most * 0.9, most, np.nan]]).T
    Y = np.arange(10)[:, None] % 2
    np.testing.assert_array_equal(grown(None, splitter=splitter).fit(kind(X), Y).predict(X), Y)


@pytest.mark.parametrize("criterion", ["variance", "entropy"])
def test_extreme_weights_leave_the_leaves_exact(criterion, rng):
    X, Y = toy_data()
    weights = 10.0 ** rng.choice([-300, 0, 150, 292, 300, 308], len(X))
    model = grown(criterion=criterion, min_samples_leaf=3).fit(X, Y, weights)
    scores, weights = model.predict_proba(X), weights / weights.max()
    for _, rows, left in walk(model.trees_, X, np.flatnonzero(weights)):
        if left is None:
            expected = np.average(Y[rows], axis=0, weights=weights[rows])
            np.testing.assert_allclose(scores[rows[0]], expected, atol=1e-6)


def test_a_value_first_missing_in_prediction_joins_the_majority():
    X = np.arange(5.0)[:, None]
    for labels in ([1, 1, 1, 0, 0], [0, 0, 1, 1, 1]):
        assert grown(None).fit(X, np.array([labels]).T).predict([[np.nan]]) == 1


@pytest.mark.parametrize("field", ["feature", "next", "roots", "starts", "terms"])
def test_damaged_indices_are_an_error(field):
    X, Y = toy_data()
    model = grown().fit(X, Y)
    array = (
        model.trees_.nodes[field] if field in ("feature", "next") else getattr(model.trees_, field)
    )
    limits = np.iinfo(array.dtype)
    for value in [limits.max] + [limits.min, -1] * (field != "feature") + [0] * (field == "next"):
        array[:] = value
        with pytest.raises(hf.InputError, match="damaged"):
            model.predict_proba(X)


def test_shortened_arrays_are_an_error():
    X, Y = toy_data()
    model = grown().fit(X, Y)
    trees = model.trees_
    for name, length in product(["nodes", "starts", "terms", "shares"], [0, 2]):
        model.trees_ = replace(trees, **{name: getattr(trees, name)[:length]})
        with pytest.raises(hf.InputError, match="damaged"):
            model.predict_proba(X)


def test_sparse_indices_outside_the_matrix_are_an_error():
    X, Y = toy_data()
    model, X = grown().fit(X, Y), sparse.csr_array(X)
    X.indices[5] = 10**9
    for call in (model.predict_proba, lambda X: model.fit(X, Y)):
        with pytest.raises(ValueError, match="indices"):
            call(X)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_every_thread_within_a_tree(rng, monkeypatch):
    X, Y = rng.normal(size=(4000, 100)), rng.random((4000, 300)) < 0.3
    slow = HierarchicalForest(criterion="entropy", max_features=None, n_jobs=2)
    monkeypatch.setattr("hierfast.learn.forest.Trees", finished := Mock())
    before = threading.active_count()
    timer = threading.Timer(1, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        slow.fit(X, Y)
    timer.join()
    finished.assert_not_called()
    assert threading.active_count() == before
