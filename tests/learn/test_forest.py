import joblib
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import hierfast as hf
from hierfast.learn.forest import HierarchicalForest, HierarchicalTree
from tests.learn.contract import TOY, Contract, toy_data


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
