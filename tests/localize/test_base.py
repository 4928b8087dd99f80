"""The decision rules and the measures."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics

import hierfast as hf
from hierfast.localize import (
    adaptive_margin,
    adaptive_probability,
    best_location,
    measure,
    positive_locations,
)

# The chapter gives the top score, and which of the others exceed 0, 0.8 and 1.
WORKED = [[-0.7, 0.9, 1.6, 0.3]]


def classes(sets):
    return (np.flatnonzero(sets) + 1).tolist()


@pytest.mark.parametrize(("theta", "expected"), [(0, [2, 3, 4]), (0.5, [2, 3]), (1, [3])])
def test_the_worked_example(theta, expected):
    assert classes(adaptive_margin(WORKED, theta)) == expected


def test_the_fixed_rules():
    assert classes(positive_locations(WORKED)) == [2, 3, 4]
    assert classes(positive_locations([[-1, 0, -0.5]])) == [2]
    assert classes(best_location([[1, 3, 3]])) == [2]


def test_the_margin_is_strict_capped_at_one_and_unused_below_zero():
    assert classes(adaptive_margin([[5, 1.1, 1]], 1)) == [1, 2]
    assert classes(adaptive_margin([[0.8, 0.4]], 0.5)) == [1]
    assert classes(adaptive_margin([[0.8, 0.4]], 1)) == [1]
    assert classes(adaptive_margin([[-0.2, -0.1, -0.15]], 1)) == [2]


def test_probabilities_pass_a_half_or_a_fraction_of_the_top():
    assert classes(adaptive_probability([[0.9, 0.51, 0.5]], 1)) == [1, 2]
    assert classes(adaptive_probability([[0.4, 0.2, 0.19]], 0.5)) == [1, 2]


@pytest.mark.parametrize(
    ("rule", "scores", "theta", "message"),
    [
        (adaptive_margin, WORKED, 1.1, "theta"),
        (adaptive_margin, [[np.nan, 1]], 0, "NaN"),
        (adaptive_margin, [[]], 0, "shape"),
        (adaptive_probability, [[0.5]], 0, "theta"),
        (adaptive_probability, WORKED, 1, "sigmoid"),
    ],
)
def test_bad_input_is_refused(rule, scores, theta, message):
    with pytest.raises(hf.InputError, match=message):
        rule(scores, theta)


def test_measures_equal_those_of_scikit_learn(rng):
    true, predicted = rng.random((2, 200, 4)) < 0.3
    found = measure(csr_array(true), predicted)

    def peer(name, average):
        return getattr(metrics, f"{name}_score")(true, predicted, average=average, zero_division=0)

    assert found.overall == pytest.approx(
        {
            "actual_accuracy": metrics.accuracy_score(true, predicted),
            "locative_accuracy": peer("recall", "micro"),
            "accuracy": peer("jaccard", "samples"),
            **{name: peer(name, "samples") for name in ("precision", "recall", "f1")},
            "hamming_loss": metrics.hamming_loss(true, predicted),
        }
    )
    expected = [peer(name, None) for name in ("recall", "precision", "f1")]
    np.testing.assert_allclose(list(found.by_location.values()), expected)
    with pytest.raises(hf.InputError, match="shape"):
        measure(true, predicted[:, :3])
