from math import prod

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import isotonic_regression, minimize
from scipy.special import rel_entr

import hierfast as hf
from tests import graphs, naive
from tests.graphs import GO, TANGLE, assert_consistent, from_text, random_dag, random_scores
from tests.variants import assert_close, each_ordered_variant, each_precision

DRAWS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "ties": lambda rng, shape: rng.integers(4, size=shape) / 3,
    "negative": lambda rng, shape: rng.normal(-2, 5, shape),
    "reversed": lambda rng, shape: np.sort(rng.random(shape)),
}
HARD = {
    "complete": hf.Ontology.from_edges((i, j) for j in range(16) for i in range(j)),
    "full layers": hf.Ontology.from_edges(
        (i, j) for i in range(30) for j in range(30) if j // 6 == i // 6 + 1
    ),
    "inverted star": hf.Ontology.from_edges((root, "leaf") for root in range(30)),
    "dense": random_dag(40, 12),
    "large": random_dag(250, 3),
}


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@graphs.each_of(HARD)
def test_isotonic_equals_nnls(ontology, draw, weighted, rng):
    scores = draw(rng, (2, len(ontology)))
    weights = {term: 10 ** rng.uniform(-2, 2) if weighted else 1 for term in ontology}
    result = hf.reconcile(scores, ontology, weights=weights)
    assert_close(result, naive.reconcile(scores, ontology, "isotonic", weights=weights))
    assert_consistent(result, ontology)


@given(graphs.dags(most_terms=10, most_parents=5), st.data())
def test_isotonic_equals_nnls_on_small_whole_numbers(ontology, data):
    scores = [[data.draw(st.integers(-2, 2)) for _ in ontology]]
    weights = {term: data.draw(st.integers(1, 3)) for term in ontology}
    expected = naive.reconcile(scores, ontology, "isotonic", weights=weights)
    assert_close(hf.reconcile(scores, ontology, weights=weights), expected)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_isotonic_on_a_very_long_chain(draw, rng):
    scores = draw(rng, 20_000)
    expected = isotonic_regression(scores, increasing=False).x
    assert_close(hf.reconcile(scores, graphs.chain(len(scores))), expected)


def test_isotonic_on_a_huge_star(rng):
    leaves = np.sort(rng.random(20_000))[::-1]
    hub = (np.cumsum(leaves) / np.arange(2, len(leaves) + 2)).max()
    result = hf.reconcile(np.append(0, leaves), graphs.star(len(leaves)))
    assert_close(result, [hub, *np.minimum(leaves, hub)])


def by_the_scalar_solver(scores, ontology):
    """Unequal weights keep the vector steps out, and these differ too little to show."""
    weights = np.append(np.ones(len(ontology) - 1), 1 - 2**-53)
    return hf.reconcile(scores.astype(float), ontology, weights=weights)


@each_precision
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@graphs.each_of(
    {
        "GO": GO,
        "chain": graphs.chain(5000),
        "star": graphs.star(5000),
        "dense": random_dag(300, 20),
        "zigzag": hf.Ontology.from_edges(
            (f"{i + step:03}", f"leaf {i}") for i in range(300) for step in (0, 1)
        ),
    }
)
def test_isotonic_of_many_proteins_is_exact_to_rounding(ontology, draw, dtype, rng):
    scores = draw(rng, (17, len(ontology))).astype(dtype)
    result = hf.reconcile(scores, ontology)
    tolerance = 16 * np.finfo(dtype).eps * np.abs(scores).max()
    np.testing.assert_allclose(result, by_the_scalar_solver(scores, ontology), 0, tolerance)
    assert np.array_equal(result[5], hf.reconcile(scores[5], ontology))


def test_isotonic_is_as_exact_for_tiny_scores_beside_large_ones(rng):
    scores = (10 ** rng.uniform(-12, 0, (16, len(GO)))).astype(np.float32)
    np.testing.assert_allclose(hf.reconcile(scores, GO), by_the_scalar_solver(scores, GO), 1e-5)


@pytest.mark.parametrize("low", [-1, 0.5])
def test_isotonic_survives_sums_beyond_float32(low, rng):
    scores = (3e38 * rng.uniform(low, 1, (16, len(TANGLE)))).astype(np.float32)
    assert_close(hf.reconcile(scores, TANGLE) / 3e38, by_the_scalar_solver(scores, TANGLE) / 3e38)


def test_isotonic_keeps_the_sum_of_each_level_set_on_go():
    scores = random_scores(GO, 2)
    for p, q in zip(scores, hf.reconcile(scores, GO), strict=True):
        level_sets = np.unique(q, return_inverse=True)[1]
        assert_close(np.bincount(level_sets, q - p), 0)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-200, 0), (1e-12, 0), (1e12, 0), (1e200, 0), (1, -3), (1e-3, 1)]
)
def test_isotonic_commutes_with_scaling_and_shifting(scale, shift):
    scores = random_scores(TANGLE)
    moved = hf.reconcile(scale * scores + shift, TANGLE)
    assert_close((moved - shift) / scale, hf.reconcile(scores, TANGLE))


@each_precision
def test_a_heavier_term_moves_less(dtype):
    result = hf.reconcile(np.array([0, 1], dtype), from_text("ab"), weights=[3, 1])
    assert result.tolist() == [0.25, 0.25]


@each_ordered_variant
@graphs.each_of(graphs.TREES)
def test_gpav_equals_its_reference_on_trees(ontology, variant):
    scores = random_scores(ontology, 5)
    assert_close(variant.fast(scores, ontology), variant.naive(scores, ontology))


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_gpav_is_exact_on_trees(draw, rng):
    tree = random_dag(150, 1)
    scores = draw(rng, (3, len(tree)))
    assert_close(hf.reconcile(scores, tree, "gpav"), naive.reconcile(scores, tree, "isotonic"))


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@graphs.each_of(HARD)
def test_gpav_has_about_the_error_of_another_order_on_dags(ontology, draw, rng):
    scores = draw(rng, (4, len(ontology)))
    result = hf.reconcile(scores, ontology, "gpav")
    assert_consistent(result, ontology)
    least, ours, other = (
        ((q - scores) ** 2).sum()
        for q in (hf.reconcile(scores, ontology), result, naive.reconcile(scores, ontology, "gpav"))
    )
    assert least - 1e-9 <= ours <= 1.05 * other


def test_kl_minimises_the_divergence():
    ontology = graphs.SMALL["skip edge"]
    p, edges = np.array([0.2, 0.9, 0.05, 0.6, 0.1]), ontology.child_csr
    best = minimize(
        lambda q: (rel_entr(q, p) + rel_entr(1 - q, 1 - p)).sum(),
        np.full(len(p), 0.5),
        bounds=[(0.01, 0.99)] * len(p),
        constraints={"type": "ineq", "fun": lambda q: q[edges.row_indices] - q[edges.indices]},
        tol=1e-13,
    )
    np.testing.assert_allclose(hf.reconcile(p, ontology, "kl"), best.x, atol=1e-6)


@each_precision
def test_kl_clips_only_what_it_pools(dtype):
    scores = np.array([1, 0, 1, 1e-20, 0], dtype)
    result = hf.reconcile(scores, from_text("abcde"), "kl")
    assert result[[0, 3, 4]].tolist() == scores[[0, 3, 4]].tolist()
    assert_close(result[1:3], 0.5)


@given(graphs.dags(most_terms=9), graphs.seeds)
def test_map_is_the_most_probable_consistent_labelling(ontology, seed):
    scores = random_scores(ontology, 4, seed=seed)
    labellings = [[y[i] for i in ontology] for y in naive.labellings(naive.Graph.of(ontology))]
    expected = [max(labellings, key=lambda y: prod(np.where(y, p, 1 - p))) for p in scores]
    assert hf.reconcile(scores, ontology, "map").tolist() == expected


@each_precision
def test_map_leaves_out_a_term_at_even_odds(dtype):
    scores = np.array([[0.5, 0.5], [0.75, 0.5], [0.5, 0.75]], dtype)
    assert hf.reconcile(scores, from_text("ab"), "map").tolist() == [[0, 0], [1, 0], [1, 1]]
