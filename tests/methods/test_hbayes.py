from math import prod

import numpy as np
import pytest
from hypothesis import given

import hierfast as hf
from tests import graphs, naive
from tests.graphs import from_text, random_scores
from tests.variants import each_precision, per_term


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
