"""What holds for every method in the registry."""

import numpy as np
import pytest
from hypothesis import given

import hierfast as hf
from hierfast.methods import METHODS
from tests import graphs, naive
from tests.graphs import GO, TANGLE, assert_consistent, assert_identical, each_of, random_scores
from tests.variants import (
    assert_close,
    each_defined_variant,
    each_method,
    each_precision,
    each_variant,
)


@each_method
def test_has_a_reference(method):
    assert method in naive.REFERENCES


@each_of(graphs.SMALL)
@each_defined_variant
def test_equals_its_reference(variant, ontology):
    scores = random_scores(ontology, 5, np.float32)
    expected = variant.naive(scores, ontology)
    for dtype in (np.float32, np.float64):
        assert_close(variant.fast(scores.astype(dtype), ontology), expected)


@each_defined_variant
def test_equals_its_reference_on_go(variant):
    scores = graphs.real_scores(1)
    assert_close(variant.fast(scores, GO), variant.naive(scores, GO))


@each_defined_variant
@given(ontology=graphs.dags(), seed=graphs.seeds)
def test_equals_its_reference_on_any_dag(variant, ontology, seed):
    scores = random_scores(ontology, 3, seed=seed)
    result = variant.fast(scores, ontology)
    assert_close(result, variant.naive(scores, ontology))
    assert_consistent(result, ontology)


@pytest.mark.parametrize("n_columns", [1, 8, 30, len(TANGLE)])
@each_defined_variant
def test_equals_its_reference_on_some_columns_in_any_order(variant, n_columns, rng):
    terms = rng.permutation(TANGLE.terms)[:n_columns].tolist()
    scores = random_scores(terms, 4)
    assert_close(variant.fast(scores, TANGLE, terms=terms), variant.naive(scores, TANGLE, terms))


@each_precision
@each_variant
def test_is_exactly_consistent_and_in_range(variant, dtype, rng):
    almost = np.finfo(dtype).eps
    for ontology in [*graphs.SMALL.values(), GO]:
        shape = (4, len(ontology))
        uniform = rng.random(shape)
        ties = rng.integers(11, size=shape) / 10
        near_ties = 0.7 + almost * rng.integers(4, size=shape)
        extremes = rng.choice([0, 1e-42, 1e-30, 1e-8, 1 - almost, 1], shape)
        scores = np.vstack([uniform, ties, near_ties, extremes, uniform[:1] > 2, uniform[:1] < 2])
        result = variant.fast(scores.astype(dtype), ontology)
        assert_consistent(result, ontology)
        assert 0 <= result.min() <= result.max() <= 1


@each_variant
def test_ignores_the_order_of_the_columns(variant, rng):
    scores, order = random_scores(TANGLE, dtype=np.float32), rng.permutation(len(TANGLE))
    shuffled = variant.fast(scores[:, order], TANGLE, terms=np.array(TANGLE.terms)[order])
    assert_identical(shuffled, variant.fast(scores, TANGLE)[:, order])


@each_variant
def test_treats_each_protein_alone(variant):
    scores = random_scores(TANGLE, 35, np.float32)
    one_by_one = np.array([variant.fast(row, TANGLE) for row in scores])
    assert_identical(variant.fast(scores, TANGLE), one_by_one)


@pytest.mark.parametrize("method", ["htd", "max", "blend", "isotonic", "gpav", "kl"])
def test_leaves_consistent_scores_alone(method):
    scores = hf.reconcile(graphs.real_scores(3, np.float32), GO, "tpr")
    assert_identical(hf.reconcile(scores, GO, method), scores)


@each_method
def test_is_the_same_as_an_object(method):
    scores = random_scores(TANGLE)
    by_object = hf.reconcile(scores, TANGLE, METHODS[method]())
    assert_identical(by_object, hf.reconcile(scores, TANGLE, method))


@pytest.fixture(scope="module")
def all_of_go(real_data):
    return hf.read_ontology(real_data / "go" / "go-2022-07-01.obo.gz")


@each_method
def test_makes_real_predictions_consistent_with_all_of_go(method, all_of_go, real_data):
    flat = hf.read_scores(real_data / "human" / "flat_scores.npz")
    fixed = hf.reconcile(flat.align(flat.proteins[:40]), all_of_go, method)
    scored = all_of_go.subset(flat.terms)
    assert_consistent(fixed.align(terms=scored.terms).values, scored)
