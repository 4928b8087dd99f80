"""Labels and weights in data frames count by the names of their columns, in any order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import hierfast as hf
from hierfast.learn import AllTermsLogistic, HierarchicalClassifier, OutOfFold, Reconciler
from tests.learn.contract import TOY, toy_data

X, Y = toy_data()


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
