"""Cross-validation, and the choice of parameters by it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from hierfast.localize import ADSVM, MGOASVM, TermWeights, Tuned, hold_out
from tests.localize.samples import counts


def test_tuned_agrees_with_a_grid_search_and_is_calibrated():
    (X, Y), (new, truth) = counts(200), counts(2000, seed=1)
    model, grid = make_pipeline(TermWeights(), MGOASVM()), {"mgoasvm__C": [1e-3, 3]}
    tuned, search = Tuned(model, grid).fit(X, Y), GridSearchCV(model, grid, cv=2).fit(X, Y)
    assert tuned.best_params_ == search.best_params_ == {"mgoasvm__C": 3}
    np.testing.assert_array_equal(tuned.predict(new), search.predict(new))
    p = tuned.predict_proba(new)
    for low, high in (0, 0.2), (0.2, 0.8), (0.8, 1):
        inside = (low <= p) & (p <= high)
        assert truth[inside].mean() == pytest.approx(p[inside].mean(), abs=0.07)


def test_tuning_finds_nothing_in_noise(rng):
    X, Y = rng.random((80, 400)) < 0.05, np.eye(2)[rng.integers(2, size=80)]
    model = Tuned(make_pipeline(TermWeights("phi"), ADSVM()), cv=2)
    assert hold_out(model, X, Y).measures.actual_accuracy < 0.65


def test_named_rows_are_matched_by_id():
    X, Y = (pd.DataFrame(it, index=[f"P{k}" for k in range(60)]) for it in counts())
    shuffled = Y.sample(frac=1, random_state=0)
    expected, found = (ADSVM(cv=2).fit(X, it) for it in (Y.to_numpy(), shuffled))
    assert found.theta_ == expected.theta_
    np.testing.assert_array_equal(found.coef_, expected.coef_)
    assert found.score(X, shuffled) == expected.score(X, Y.to_numpy())
    np.testing.assert_array_equal(hold_out(MGOASVM(), X, shuffled).true, Y)
