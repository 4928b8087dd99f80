"""Every method where pairs are absent. In the dense matrices here, NaN marks such a pair."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import hierfast as hf
from hierfast import _kernels
from tests import graphs
from tests.graphs import (
    GO,
    TANGLE,
    assert_consistent,
    assert_identical,
    from_text,
    random_scores,
    sparse,
    with_gaps,
)
from tests.variants import (
    assert_close,
    each_defined_variant,
    each_method,
    each_ordered_variant,
    each_precision,
    each_variant,
)


@graphs.each_of(graphs.SMALL)
@each_defined_variant
def test_equals_its_reference(variant, ontology):
    scores = with_gaps(random_scores(ontology, 6, np.float32))
    expected = variant.naive(scores, ontology)
    for dtype in (np.float32, np.float64):
        result = variant.fast(sparse(scores.astype(dtype)), ontology).toarray()
        assert_close(result, expected)
        assert_consistent(result, ontology)


@each_ordered_variant
@graphs.each_of(graphs.TREES)
def test_gpav_equals_its_reference_on_trees(ontology, variant):
    scores = with_gaps(random_scores(ontology, 6))
    assert_close(variant.fast(sparse(scores), ontology).toarray(), variant.naive(scores, ontology))


@each_defined_variant
@given(ontology=graphs.dags(), seed=graphs.seeds, data=st.data())
def test_equals_its_reference_on_any_columns_of_any_dag(variant, ontology, seed, data):
    terms = data.draw(st.permutations(ontology.terms))[
        data.draw(st.integers(0, len(ontology) // 2)) :
    ]
    scores = with_gaps(random_scores(terms, 4, seed=seed), seed)
    result = variant.fast(sparse(scores), ontology, terms=terms)
    assert_close(result.toarray(), variant.naive(scores, ontology, terms))


@each_defined_variant
def test_equals_its_reference_on_go(variant):
    scores = graphs.real_scores(1)
    scores[(scores < 0.01) | (random_scores(GO, 1, seed=1) < 0.3)] = np.nan
    assert_close(variant.fast(sparse(scores), GO).toarray(), variant.naive(scores, GO))


@each_precision
@each_variant
def test_absent_as_zero_equals_dense_exactly(variant, dtype):
    for ontology in graphs.SMALL.values():
        uniform = random_scores(ontology)
        scores = sparse(with_gaps(np.vstack([uniform, uniform.round(1)]).astype(dtype)))
        result = variant.fast(scores, ontology, absent="zero")
        assert_identical(result.toarray(), variant.fast(scores.toarray(), ontology))


@each_precision
@each_variant
def test_with_every_pair_stored_it_equals_dense_exactly(variant, dtype):
    scores = random_scores(TANGLE).round(1).astype(dtype)
    assert_identical(variant.fast(sparse(scores), TANGLE).toarray(), variant.fast(scores, TANGLE))


@each_precision
@each_variant
def test_is_exactly_consistent_and_in_range(variant, dtype, rng):
    values = [0, 1e-42, 1e-8, 0.1, 0.3, 0.5, 0.7, 1 - np.finfo(dtype).eps, 1]
    scores = sparse(with_gaps(rng.choice(values, (100, len(TANGLE))).astype(dtype)))
    result = variant.fast(scores, TANGLE)
    assert_consistent(result.toarray(), TANGLE)
    assert 0 < result.data.min() <= result.data.max() <= 1


@each_variant
def test_order_threads_and_builds_do_not_change_a_bit(variant, monkeypatch, rng):
    scores = sparse(with_gaps(random_scores(TANGLE, 100, np.float32)))
    expected = variant.fast(scores, TANGLE, n_jobs=1).toarray()
    for name in _kernels.available():
        monkeypatch.setattr(_kernels, "instruction_set", name)
        rows, columns = map(rng.permutation, scores.shape)
        terms = np.array(TANGLE.terms)[columns]
        result = variant.fast(scores[rows][:, columns], TANGLE, terms=terms, n_jobs=3)
        assert_identical(result.toarray(), expected[rows][:, columns])


@each_method
def test_a_lone_leaf_gives_its_score_to_its_ancestors(method):
    scores = sparse(np.array([[np.nan, np.nan, np.nan, 0.875, np.nan]]))
    lifted = 1 if method in ("hbayes", "map") else 0.875
    assert_close(
        hf.reconcile(scores, from_text("abde acd"), method).toarray(), [[lifted] * 4 + [0]]
    )


@pytest.mark.parametrize(("method", "expected"), [("htd", 0), ("and", 0), ("isotonic", 0.25)])
def test_a_stored_zero_is_a_score(method, expected):
    result = hf.reconcile(sparse(np.array([[0, np.nan, 0.5]])), from_text("abc"), method)
    assert result.toarray().tolist() == [[expected] * 3]


@pytest.mark.parametrize("method", ["tpr-w", "or", "isotonic"])
def test_more_pairs_than_a_chunk_or_a_buffer_holds(method):
    scores = graphs.real_scores(400, np.float32)
    scores[random_scores(GO, 400, seed=1) < 0.5] = np.nan
    result = hf.reconcile(sparse(scores), GO, method, absent="zero", n_jobs=3)
    assert np.array_equal(result.toarray(), hf.reconcile(np.nan_to_num(scores), GO, method))


@each_method
def test_on_a_very_deep_chain(method):
    chain = graphs.chain(1500)
    scores = np.full((1, len(chain)), np.nan)
    scores[0, -1] = 1
    assert_close(hf.reconcile(sparse(scores), chain, method).toarray(), 1)
