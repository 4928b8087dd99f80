"""Each error names the cause and the remedy, and nothing is changed."""

import numpy as np
import pytest

import hierfast as hf
from tests import graphs, naive
from tests.graphs import GO, TANGLE, assert_identical, from_text, random_scores
from tests.variants import assert_close, each_method, each_precision

TOY = from_text("abc")
ANY_RANGE = {"htd", "max", "blend", "isotonic", "gpav"}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@each_method
def test_scores_must_be_finite(method, value):
    scores = hf.Scores([[0.1, 0.2, 0.3], [0.1, 0.2, value]], ["P1", "P2"], ["b", "c", "a"])
    with pytest.raises(hf.InputError, match=rf"protein P2 for term a is {value}\. \w+"):
        hf.reconcile(scores, TOY, method)


@each_precision
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, -1e-30, 1.000001])
def test_no_cell_escapes_the_check(value, order, dtype, instruction_set):
    chain = graphs.chain(19)
    for row, column in np.ndindex(19, 19):
        scores = np.full((19, 19), 0.5, dtype, order)
        scores[row, column] = value
        with pytest.raises(hf.InputError, match=f"row {row} for term {column} is"):
            hf.reconcile(scores, chain, "tpr")


@pytest.mark.parametrize("value", [-0.5, 1.5])
@each_method
def test_only_some_methods_take_scores_outside_0_to_1(method, value):
    scores = [[0.2, value, 0.7]]
    if method in ANY_RANGE:
        assert_close(hf.reconcile(scores, TOY, method), naive.reconcile(scores, TOY, method))
    else:
        with pytest.raises(hf.InputError, match=f"row 0 for term b is {value}.*from 0 to 1"):
            hf.reconcile(scores, TOY, method)


@each_precision
@each_method
def test_negative_zero_is_a_score(method, dtype):
    result = hf.reconcile(np.array([0.5, -0.0, 0.25], dtype), TOY, method)
    assert_close(result, hf.reconcile(np.array([0.5, 0, 0.25], dtype), TOY, method))


def test_the_first_bad_score_is_named_and_nothing_changes_in_place():
    scores = graphs.real_scores(600, np.float32)
    scores[[400, 599], [7, 0]] = np.nan
    before = scores.copy()
    with pytest.raises(hf.InputError, match=f"row 400 for term {GO.terms[7]}"):
        hf.reconcile(scores, GO, "htd", out=scores, n_jobs=3)
    assert_identical(scores, before)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (np.zeros((2, 4)), {}, "4 columns, but the ontology has 3 terms. Name each column"),
        (np.zeros((3, 5)), {}, "transpose"),
        (np.zeros((1, 3)), {"terms": ["a", "b"]}, "3 columns, but terms names 2"),
        (np.zeros((1, 1, 3)), {}, r"has shape \(1, 1, 3\)"),
        (0.5, {}, "must have the shape"),
        (np.zeros((2, 0)), {"terms": []}, "no columns"),
        ([[0, 0, 0], [0, 0]], {}, "rows differ in length"),
        (["0.1", "0.2", "0.3"], {}, "must be real numbers"),
        (np.zeros(3, complex), {}, "must be real numbers"),
        (np.ma.masked_equal([0, 1, 0], 1), {}, "masked.*filled"),
        (np.zeros(3), {"terms": ["a", "b", "a"]}, "Duplicate columns: a .*Keep one"),
        (np.zeros(3), {"terms": ["a", "x", "y"]}, "2 of 3 columns name no term.*right ontology"),
        (np.zeros(3), {"terms": "abc"}, "terms must list"),
        (np.zeros(3), {"terms": {"a", "b", "c"}}, "in the order of the columns"),
        (np.zeros((2, 3)), {"out": np.zeros((1, 3))}, r"out must be .* shape \(2, 3\)"),
        (np.zeros((2, 3)), {"out": np.zeros((2, 3), "f4")}, "out must be .* float64"),
        (np.zeros((1, 3)), {"out": [[0, 0, 0]]}, "out must be an array"),
        (np.zeros((2, 3)), {"out": np.broadcast_to(0.0, (2, 3))}, "out is read-only"),
        (np.zeros(3), {"n_jobs": 0}, "n_jobs is 0"),
        (np.zeros(3), {"n_jobs": 1.5}, "n_jobs is 1.5"),
    ],
)
def test_bad_arguments(scores, options, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile(scores, TOY, **options)


def test_a_path_is_not_an_ontology():
    with pytest.raises(hf.InputError, match="Get one from read_ontology"):
        hf.reconcile(random_scores(TANGLE), "go.obo")
