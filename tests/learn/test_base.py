"""Rows and columns that have names are matched by those, in any order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import hierfast as hf
from hierfast import learn
from hierfast.learn import AllTermsLogistic, HierarchicalClassifier, OutOfFold, Reconciler
from tests.learn.by_id import IDS, NETWORK, SOURCES, X, Y
from tests.learn.contract import TOY

FRAME = pd.DataFrame(X, IDS)
SHUFFLED = np.random.default_rng(0).permutation(IDS)
LABELS = [
    pd.DataFrame(Y, IDS, TOY.terms).loc[SHUFFLED],
    hf.Annotations(Y, IDS, TOY.terms).align(SHUFFLED),
]
MODELS = [
    (learn.HierarchicalClassifier(TOY), FRAME),
    (learn.AllTermsLogistic(), FRAME),
    (learn.HierarchicalTree(TOY, random_state=0), FRAME),
    (learn.NeighbourVote(TOY, network=NETWORK), IDS),
    (learn.Reconciler(TOY, "tpr-w"), pd.DataFrame(Y / 3 + abs(X[:, :1]) / 9, IDS, TOY.terms)),
]


@pytest.mark.parametrize("labels", LABELS, ids=["frame", "annotations"])
@pytest.mark.parametrize(("model", "data"), MODELS)
def test_labels(model, data, labels):
    expected = model.fit(data[:400], Y[:400]).predict_proba(data), model.score(data, Y)
    np.testing.assert_array_equal(model.fit(data[:400], labels).predict_proba(data), expected[0])
    assert model.score(data, labels) == expected[1]
    with pytest.raises(hf.InputError, match="lack P"):
        model.fit(data, LABELS[0][:500])


@pytest.mark.parametrize(("model", "data"), MODELS[:4])
def test_out_of_fold_scores_and_their_groups(model, data):
    groups = pd.Series(np.arange(len(IDS)) // 3, IDS)
    np.testing.assert_array_equal(
        learn.out_of_fold(model, data, LABELS[1], groups=groups[SHUFFLED]),
        learn.out_of_fold(model, data, Y, groups=groups.to_numpy()),
    )


@pytest.mark.parametrize("data", [FRAME, X], ids=["named", "bare"])
def test_folds_match_groups(data):
    groups, labels = pd.Series(np.arange(len(IDS)) // 3, IDS), pd.DataFrame(Y, IDS)
    for train, test in learn.MultilabelStratifiedKFold(3).split(data, labels, groups[SHUFFLED]):
        assert set(groups.iloc[train]).isdisjoint(groups.iloc[test])


def test_weights_and_not_annotations(rng):
    weights = pd.Series(rng.uniform(0.1, 9, len(IDS)), IDS)
    labels = hf.Annotations(Y, IDS, TOY.terms, np.outer(X[:, 5] > 1, np.array(TOY.terms) == "c"))
    model = learn.HierarchicalClassifier(TOY)
    expected = model.fit(X, labels, weights=weights.to_numpy()).predict_proba(X)
    model.fit(FRAME, labels.align(SHUFFLED), weights=weights[SHUFFLED])
    np.testing.assert_allclose(model.predict_proba(FRAME), expected, atol=1e-6)


@pytest.mark.parametrize("labels", LABELS, ids=["frame", "annotations"])
def test_a_pipeline_cannot_match_them_and_says_so(labels):
    with pytest.raises(hf.InputError, match="in the order of X"):
        make_pipeline(learn.Concatenation(SOURCES), learn.AllTermsLogistic()).fit(IDS, labels)


@pytest.mark.parametrize("model", [learn.AllTermsLogistic(), learn.HierarchicalTree()])
def test_without_an_ontology_the_columns_must_stay_in_order(model):
    with pytest.raises(hf.InputError, match="differ from those in training"):
        model.fit(FRAME, LABELS[0]).score(FRAME, LABELS[0].iloc[:, ::-1])


def test_features_with_ids_are_refused_with_the_remedy():
    with pytest.raises(hf.InputError, match=r"align\(proteins\).values"):
        learn.HierarchicalClassifier(TOY).fit(hf.Features(X, IDS), Y)


@pytest.mark.parametrize(
    "model",
    [
        learn.NeighbourVote(TOY, network=NETWORK),
        learn.LateFusion(TOY, sources=SOURCES, cv=2),
        make_pipeline(learn.Concatenation(SOURCES), learn.AllTermsLogistic()),
    ],
)
def test_ids_of_another_kind_are_reported(model, caplog):
    model.fit(IDS, Y).predict_proba(["P1", "unknown"])
    assert "no data" not in caplog.text
    model.predict_proba(["p1", "p2"])
    assert "no data on any of p1, p2" in caplog.text


def test_scikit_learn_splits_annotations():
    model, named = (
        learn.HierarchicalClassifier(TOY),
        hf.Annotations(Y[:, ::-1], IDS, TOY.terms[::-1]),
    )
    expected = cross_val_score(model, X, Y, cv=3)
    np.testing.assert_array_equal(cross_val_score(model, X, named, cv=3), expected)
    search = GridSearchCV(model, {"negatives": ["basic"]}, cv=3, error_score="raise")
    assert search.fit(X, named).best_score_ == pytest.approx(expected.mean())


def backwards(values):
    return pd.DataFrame(values, columns=TOY.terms).iloc[:, ::-1]


def test_the_scorer_goes_by_the_terms_that_the_estimator_names():
    model = make_pipeline(StandardScaler(), HierarchicalClassifier(TOY)).fit(X, Y)
    expected = hf.evaluate(model.predict_proba(X), Y, TOY).score
    for labels in (Y, backwards(Y), backwards(Y).drop(columns="n")):
        assert hf.scorer(TOY)(model, X, labels) == expected


def test_weights(rng):
    weights = rng.uniform(0.1, 9, Y.shape)
    plain, named = (
        HierarchicalClassifier(TOY).fit(X, form(Y), weights=form(weights)).predict_proba(X)
        for form in (np.asarray, backwards)
    )
    np.testing.assert_array_equal(plain, named)


def test_the_reconciler_asks_which_order_bare_scores_have():
    def pipeline(**options):
        return make_pipeline(OutOfFold(AllTermsLogistic()), Reconciler(TOY, **options))

    with pytest.raises(hf.InputError, match="terms="):
        pipeline().fit(X, backwards(Y))
    named = pipeline(terms=TOY.terms[::-1]).fit(X, backwards(Y)).predict_proba(X)
    np.testing.assert_allclose(named[:, ::-1], pipeline().fit(X, Y).predict_proba(X), atol=1e-3)


def test_the_ontology_comes_first():
    with pytest.raises(hf.InputError, match="first parameter must be the ontology"):
        HierarchicalClassifier(LinearSVC()).fit(X, Y)


@pytest.mark.parametrize("width", [3, 12])
def test_score_refuses_unrelated_labels_of_another_width(width):
    model = learn.HierarchicalTree().fit(X, Y)
    with pytest.raises(hf.InputError, match=f"{width} columns"):
        model.score(X, np.hstack([Y, Y])[:, :width])
