import numpy as np
import pandas as pd
import pytest

import hierfast as hf
from hierfast.methods import TPRW
from tests.graphs import TANGLE, assert_identical, from_text, random_scores

PER_TERM = [
    ("tpr", "threshold"),
    ("tpr-w", "accuracy"),
    ("hbayes", "alpha"),
    ("isotonic", "weights"),
]


@pytest.mark.parametrize(("method", "name"), PER_TERM)
def test_per_term_values_follow_the_columns_or_their_ids(method, name, rng):
    by_id = {term: rng.uniform(0.1, 1) for term in TANGLE}
    terms = rng.permutation(TANGLE.terms)[:40].tolist()
    scores, by_column = random_scores(terms), [by_id[term] for term in terms]
    expected = hf.reconcile(scores, TANGLE, method, terms=terms, **{name: by_id})
    for values in (by_column, np.array(by_column), pd.Series(by_id)):
        result = hf.reconcile(scores, TANGLE, method, terms=terms, **{name: values})
        assert_identical(result, expected)


def test_a_parameter_changed_in_place_is_read_again():
    toy, weights = from_text("ab"), np.ones(2)
    method = hf.methods.Isotonic(weights=weights)
    assert hf.reconcile([0, 1], toy, method).tolist() == [0.5, 0.5]
    weights[0] = 3
    assert hf.reconcile([0, 1], toy, method).tolist() == [0.25, 0.25]


def test_keywords_change_a_method_object():
    scores = random_scores(TANGLE)
    changed = hf.reconcile(scores, TANGLE, TPRW(w=0.1, threshold=None), w=0.8)
    assert_identical(changed, hf.reconcile(scores, TANGLE, "TPR_W", w=0.8, threshold=None))


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("isotnic", {}, "Unknown method 'isotnic'. Did you mean 'isotonic'"),
        (None, {}, "Unknown method None.*Choose from: .*htd"),
        ("htd", {"w": 0.5}, "'htd' has no parameter 'w'. It takes none"),
        ("tpr", {"treshold": 0.5}, "no parameter 'treshold'. Did you mean 'threshold'"),
        ("tpr-w", {"w": 1.5}, "w is 1.5.*from 0 to 1"),
        ("tpr-w", {"w": np.nan}, "w is nan"),
        ("tpr-w", {"w": "0.5"}, "w is '0.5'"),
        ("tpr", {"threshold": -0.1}, "threshold must lie from 0 to 1"),
        ("tpr", {"threshold": "high"}, "threshold must be numbers"),
        ("tpr", {"threshold": [0.5, 0.5]}, r"shape \(2,\), but there are 3 columns"),
        ("tpr", {"accuracy": {"a": 1, "b": 1}}, "accuracy has no value for c"),
        ("tpr", {"positive": "descendents"}, "Did you mean 'descendants'"),
        ("tpr", {"top_down": "max"}, "top_down is 'max'.*gpav"),
        ("tpr-tau", {"tau": 2}, "tau is 2.*from 0 to 1"),
        ("blend", {"w": -1}, "w is -1.*from 0 to 1"),
        ("hbayes", {"alpha": -1}, "alpha must lie"),
        ("hbayes", {"costs": "unifrom"}, "Did you mean 'uniform'"),
        ("hbayes", {"conditional": "no"}, "True or False"),
        ("isotonic", {"weights": [1, 0, 1]}, "weights must lie"),
        ("isotonic", {"weights": [1, np.nan, 1]}, "weights must lie.*nan"),
    ],
)
def test_bad_methods_and_parameters(method, parameters, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile([0.1, 0.2, 0.3], from_text("abc"), method, **parameters)
