from math import prod

import numpy as np
import pytest
from hypothesis import given

import hierfast as hf
from tests import graphs, naive
from tests.graphs import TANGLE, assert_identical, from_text, random_scores
from tests.variants import assert_close, each_precision, per_term

DIAMOND = from_text("abd acd")


@pytest.mark.parametrize(
    ("method", "expected"),
    [("and", [1 / 2, 1 / 4, 1 / 4, 1 / 16]), ("or", [15 / 16, 3 / 4, 3 / 4, 1 / 2])],
)
def test_a_term_reached_by_two_paths_counts_once(method, expected):
    assert_close(hf.reconcile([0.5] * 4, DIAMOND, method), expected)


@each_precision
def test_or_keeps_tiny_scores_accurate(dtype):
    result = hf.reconcile(np.full(4, 1e-20, dtype), DIAMOND, "or")
    np.testing.assert_allclose(result, [4e-20, 2e-20, 2e-20, 1e-20], rtol=1e-6)


@pytest.mark.parametrize(("w", "method"), [(0, "htd"), (1, "max")])
def test_blend_runs_from_htd_to_max(w, method):
    scores = random_scores(TANGLE)
    assert_identical(
        hf.reconcile(scores, TANGLE, "blend", w=w), hf.reconcile(scores, TANGLE, method)
    )


def expected_h_loss(tree, p, predicted, alpha, costs):
    """Over every truth: a mistake costs only where all the terms above are right."""
    cost = {}
    for i in tree.downwards:
        shares = (cost[j] / len(tree.children[j]) for j in tree.parents[i])
        cost[i] = 1 if costs == "uniform" else next(shares, 1)
    loss = 0
    for truth in naive.labellings(tree):
        drawn = (i for i in p if all(truth[j] for j in tree.parents[i]))
        chance = prod(p[i] if truth[i] else 1 - p[i] for i in drawn)
        for i in p:
            if predicted[i] != truth[i] and all(
                predicted[j] == truth[j] for j in tree.ancestors[i]
            ):
                ratio = naive.at(alpha, i)
                loss += chance * cost[i] * 2 * (ratio if truth[i] else 1) / (1 + ratio)
    return loss


@pytest.mark.parametrize("alpha", [1, 0.4, 5, per_term(0.3, 4)], ids=["1", "0.4", "5", "per term"])
@pytest.mark.parametrize("costs", ["normalised", "uniform"])
@given(ontology=graphs.dags(most_terms=6, most_parents=1), seed=graphs.seeds)
def test_minimises_the_expected_h_loss_on_trees(costs, alpha, ontology, seed):
    tree = naive.Graph.of(ontology)
    alpha = {term: alpha(term) for term in ontology} if callable(alpha) else alpha
    scores = np.sqrt(random_scores(ontology, 1, seed=seed)[0])
    labels = hf.reconcile(scores, ontology, "hbayes", alpha=alpha, costs=costs, conditional=True)
    p, ours = (dict(zip(ontology, values, strict=True)) for values in (scores, labels))
    least = min(expected_h_loss(tree, p, y, alpha, costs) for y in naive.labellings(tree))
    assert expected_h_loss(tree, p, ours, alpha, costs) == pytest.approx(least, abs=1e-12)


@graphs.each_of(graphs.TREES)
def test_recovers_conditional_probabilities_from_marginal_ones(ontology):
    conditional = random_scores(ontology) ** 0.3
    np.testing.assert_array_equal(
        hf.reconcile(naive.reconcile(conditional, ontology, "and"), ontology, "hbayes"),
        hf.reconcile(conditional, ontology, "hbayes", conditional=True),
    )


@each_precision
@pytest.mark.parametrize(
    ("scores", "labels"),
    [([0, 0, 0], [0, 0, 0]), ([1, 0, 1], [1, 0, 0]), ([0.5, 0, 0], [1, 0, 0]), ([1] * 3, [1] * 3)],
)
def test_zero_over_zero_is_zero_and_a_tie_is_positive(scores, labels, dtype, instruction_set):
    assert hf.reconcile(np.array(scores, dtype), from_text("abc"), "hbayes").tolist() == labels


def test_costs_do_not_underflow_in_a_deep_tree():
    comb = hf.Ontology.from_edges((i, child) for i in range(400) for child in (i + 1, f"leaf{i}"))
    scores = np.full(len(comb), 0.9, np.float32)
    scores[-1] = 0.1
    labels = hf.reconcile(scores, comb, "hbayes", conditional=True)
    assert labels.tolist() == [1] * (len(comb) - 1) + [0]


@pytest.mark.parametrize("w", [0, 0.3, 0.5, 0.9, 1])
@pytest.mark.parametrize("m", [1, 2, 5])
def test_influence_decays_exponentially_with_depth(m, w, rng):
    """Theorem 2 of Valentini (2014), on a full binary tree in which every term is positive."""
    tree = hf.Ontology.from_edges((child // 2, child) for child in range(2, 2 ** (m + 1)))
    scores = rng.uniform(0.51, 1, len(tree))
    a = [scores[tree.depths == level].mean() for level in range(m + 1)]
    expected = sum(w * (1 - w) ** j * a[j] for j in range(m)) + (1 - w) ** m * a[m]
    assert hf.reconcile(scores, tree, "tpr-w", w=w)[0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("method", "options", "root"),
    [
        ("tpr", {}, (0.2 + 0.9 + 0.6) / 3),
        ("tpr", {"threshold": None}, (0.2 + 0.9 + 0.6 + 0.3) / 4),
        ("tpr", {"threshold": [1, 0.95, 0.5, 0.1]}, (0.2 + 0.6 + 0.3) / 3),
        ("tpr-w", {"w": 0.8}, 0.8 * 0.2 + 0.2 * 0.75),
        ("tpr-w", {"threshold": 0.9}, 0.2),
        ("tpr-w", {"accuracy": [1, 0.25, 0.5, 1]}, 0.5 * 0.2 + 0.5 * 0.7),
    ],
)
def test_worked_examples(method, options, root):
    scores = np.array([0.2, 0.9, 0.6, 0.3])
    result = hf.reconcile(scores, from_text("ab ac ad"), method, **options)
    assert_close(result, [root, *np.minimum(scores[1:], root)])


@each_precision
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.5, 0.7])
def test_a_child_is_positive_only_above_the_threshold_in_its_own_dtype(threshold, dtype):
    scores = np.array([[0, threshold], [0, np.nextafter(dtype(threshold), dtype(1))]], dtype)
    result = hf.reconcile(scores, from_text("ab"), "tpr", threshold=threshold)
    assert result[:, 0].tolist() == [0, scores[1, 1] / 2]


def test_a_child_equal_to_its_parent_is_not_positive():
    result = hf.reconcile([0.25, 0.25, 0.75], from_text("ab ac"), "tpr", threshold=None)
    assert result.tolist() == [0.5, 0.25, 0.5]


@pytest.mark.parametrize("method", ["tpr", "tpr-w"])
def test_equal_accuracies_change_nothing(method):
    scores = random_scores(TANGLE)
    weighted = hf.reconcile(scores, TANGLE, method, accuracy=[0.7] * len(TANGLE))
    assert_identical(weighted, hf.reconcile(scores, TANGLE, method))


@graphs.each_of(graphs.SMALL)
@pytest.mark.parametrize("options", [{"w": 1}, {"threshold": 1}], ids=str)
def test_without_any_lift_it_is_htd(options, ontology):
    scores = random_scores(ontology)
    result = hf.reconcile(scores, ontology, "tpr-w", **options)
    assert_identical(result, hf.reconcile(scores, ontology, "htd"))


@pytest.mark.parametrize("positive", ["children", "descendants"])
@pytest.mark.parametrize("spread", [0, 0.4], ids=["one threshold", "one a term"])
@pytest.mark.parametrize("method", ["tpr", "tpr-w"])
def test_skipping_the_terms_without_positives_changes_nothing(method, spread, positive, rng):
    """A protein that is positive everywhere makes its tile visit every term."""
    go = graphs.GO
    few = rng.random(len(go)) * np.where(rng.random(len(go)) < 0.05, 1, 0.45)
    options = {"threshold": 0.46 + spread * rng.random(len(go)), "positive": positive}
    beside = hf.reconcile([few, np.ones(len(go))], go, method, **options)
    assert_identical(hf.reconcile(few, go, method, **options), beside[0])
