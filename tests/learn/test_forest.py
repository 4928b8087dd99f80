import _thread
import threading
from dataclasses import replace
from functools import cache, partial
from itertools import product
from unittest.mock import Mock

import joblib
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import entr
from sklearn.tree import DecisionTreeRegressor

import hierfast as hf
from hierfast.learn.forest import HierarchicalForest, HierarchicalTree, term_weights
from tests.learn.contract import TOY, Contract, toy_data

toy_weights = cache(partial(term_weights, TOY))


class TestForest(Contract):
    grid = {"max_features": [2, None]}  # noqa: RUF012

    # As in scikit-learn's forests, a repeated protein is drawn otherwise than a heavy one.
    inapplicable = frozenset(
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    )

    def make(self, ontology):
        return HierarchicalForest(ontology, n_estimators=20, random_state=0)


class TestTree(Contract):
    grid = {"significance": [0.01, None]}  # noqa: RUF012

    def make(self, ontology):
        return HierarchicalTree(ontology, significance=None, min_samples_leaf=1, random_state=0)


def forest(ontology=TOY, **parameters):
    return HierarchicalForest(ontology, **{"n_estimators": 30, "random_state": 0} | parameters)


@pytest.mark.parametrize(
    "parameters",
    [
        {"splitter": "random", "bootstrap": False},
        {"criterion": "entropy", "max_features": 0.5},
        {"per_branch": True, "max_features": "log2"},
        {"max_samples": 0.5, "min_samples_leaf": 0.01, "min_samples_split": 0.03},
    ],
)
def test_every_kind_learns_alike_on_any_threads(parameters):
    one, many = (forest(n_jobs=n, **parameters).fit(*toy_data()) for n in (1, 3))
    X, Y = toy_data(1500, seed=1)
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))
    assert one.score(X, Y) > 0.9


@pytest.mark.parametrize(
    "limits", [{"max_depth": 3}, {"min_samples_split": 0.3}, {"min_samples_leaf": 0.06}]
)
def test_unrelated_labels_give_the_tree_of_scikit_learn(limits, rng):
    X = rng.normal(size=(400, 5)).astype(np.float32)
    Y, weights = X @ rng.normal(size=(5, 12)) > 1, rng.random(400)
    ours = HierarchicalTree(significance=None, **{"min_samples_leaf": 1} | limits)
    ours.fit(X, Y, weights)
    peer = DecisionTreeRegressor(**limits).fit(X, Y, weights)
    np.testing.assert_allclose(ours.predict_proba(X + 0.1), peer.predict(X + 0.1), atol=1e-6)
    np.testing.assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=1e-6)


def test_a_term_in_two_branches_gets_their_mean():
    X, Y = toy_data()
    shallow = {"max_depth": 2, "significance": None}
    scores = np.full((2, *Y.shape), np.nan)
    for branch, top in enumerate("ab"):
        terms = [TOY.index(term) for term in (top, *TOY.descendants(top))]
        alone = HierarchicalTree(TOY.subset(TOY.terms[t] for t in terms), w0=1, **shallow)
        scores[branch][:, terms] = alone.fit(X, Y[:, terms]).predict_proba(X)
    scores[:, :, TOY.index("r")] = 1
    expected = hf.reconcile(np.nanmean(scores, axis=0), TOY, "htd")
    model = HierarchicalTree(TOY, per_branch=True, w0=1, **shallow).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("per_branch", [False, True])
def test_out_of_bag_scores_come_from_trees_that_never_saw_the_protein(per_branch):
    """Each protein has a term of its own, which only a tree that drew it can know."""
    X, Y = np.arange(12.0)[:, None], np.eye(12, dtype=int)
    model = forest(None, oob_score=True, min_samples_leaf=1, per_branch=per_branch).fit(X, Y)
    assert model.predict_proba(X).diagonal().min() > 0.3
    assert model.oob_decision_function_.diagonal().max() < 1e-20
    if not per_branch:
        np.testing.assert_allclose(model.oob_decision_function_.sum(axis=1), 1, atol=1e-6)


def test_out_of_bag_scores_are_consistent_and_foretell_the_test_score():
    model = forest(oob_score=True, per_branch=True).fit(*toy_data())
    scores = model.oob_decision_function_
    np.testing.assert_array_equal(hf.reconcile(scores, TOY, "htd"), scores)
    assert model.oob_score_ == pytest.approx(model.score(*toy_data(seed=1)), abs=0.03)
    assert not hasattr(model.set_params(oob_score=False).fit(*toy_data()), "oob_score_")


def test_a_protein_that_every_tree_drew_gets_the_frequencies(caplog):
    model = forest(n_estimators=1, oob_score=True).fit(*toy_data())
    drawn = np.isclose(model.oob_decision_function_, model.frequencies_).all(axis=1)
    assert drawn.sum() == model.trees_.nodes["size"][0]
    assert f"Every tree drew {drawn.sum()} proteins" in caplog.text


def test_proteins_of_weight_zero_are_as_good_as_absent():
    X, Y = toy_data()
    weighted = forest().fit(X, Y, sample_weight=np.arange(240) < 100)
    expected = forest().fit(X[:100], Y[:100]).predict_proba(X)
    np.testing.assert_array_equal(weighted.predict_proba(X), expected)


def test_labels_that_never_vary_need_no_trees():
    X, Y = np.eye(3), [[0, 1]] * 3
    model = forest(None, oob_score=True).fit(X, Y)
    assert model.oob_decision_function_.tolist() == Y
    assert model.feature_importances_.tolist() == [0, 0, 0]
    assert model.rules() == ""


def test_predicts_from_a_read_only_map(tmp_path):
    X, Y = toy_data()
    model = forest().fit(X, Y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert not mapped.trees_.nodes.flags.writeable
    np.testing.assert_array_equal(mapped.predict_proba(X), model.predict_proba(X))


def test_rules_merge_conditions_and_name_the_most_specific_terms():
    named = hf.Ontology(["a", "b", "c"], [0, 0], [1, 2], names=["top", "left", ""])
    X = np.array([[0, 0, 0, 0, 2, 2, 4, 4, 4, np.nan]]).T
    Y = [[0, 0, 0]] * 4 + [[1, 1, 0]] * 2 + [[1, 0, 1]] * 2 + [[1, 0, 0], [1, 0, 1]]
    model = HierarchicalTree(named, significance=None, min_samples_leaf=2).fit(X, Y)
    assert model.rules(["heat"]).split("\n\n") == [
        "if 1 < heat <= 3\nthen (2 proteins)\n    1.00 b left",
        "if heat > 3 or missing\nthen (4 proteins)\n    0.75 c",
    ]
    assert model.rules(threshold=0.8).endswith(
        "x0 > 3 or missing\nthen (4 proteins)\n    1.00 a top"
    )
    assert model.set_params(min_samples_leaf=9).fit(X, Y).rules() == (
        "always (10 proteins)\n    0.60 a top"
    )
    for wrong in ({"feature_names": "ab"}, {"threshold": 2}, {"tree": 1}):
        with pytest.raises(hf.InputError, match=next(iter(wrong))):
            model.rules(**wrong)


def test_rules_tell_known_from_missing():
    X, Y = [[1], [1], [np.nan], [np.nan]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    lines = HierarchicalTree(min_samples_leaf=1).fit(X, Y).rules().splitlines()
    assert lines[::4] == ["if x0 is known", "if x0 is missing"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"n_estimators": 0},
        {"n_estimators": 0.5},
        {"criterion": "gini"},
        {"splitter": None},
        {"w0": 0},
        {"w0": np.nan},
        {"max_features": "auto"},
        {"max_features": 1.5},
        {"min_samples_leaf": 0},
        {"min_samples_split": -1},
        {"max_depth": 2.0},
        {"significance": 5},
        {"max_samples": 241},
        {"max_samples": 10, "bootstrap": False},
        {"oob_score": True, "bootstrap": False},
    ],
    ids=str,
)
def test_refuses_bad_parameters_by_name(wrong):
    with pytest.raises(hf.InputError, match=next(iter(wrong))):
        forest(**wrong).fit(*toy_data())


def test_limits_may_be_larger_than_any_integer_type():
    names = ["max_features", "min_samples_leaf", "min_samples_split", "max_depth"]
    assert len(forest(**dict.fromkeys(names, 10**30)).fit(*toy_data()).trees_.nodes) == 30


@pytest.mark.parametrize("weights", [[1], [0] * 240, [-1] + [1] * 239, [np.inf] * 240])
def test_refuses_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        forest().fit(*toy_data(), sample_weight=weights)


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


def walk(trees, X, rows, node_index=0):
    """Each node, the `rows` that reach it, and which of those go left."""
    node = trees.nodes[node_index]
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
