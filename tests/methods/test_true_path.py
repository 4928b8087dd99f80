import numpy as np
import pytest

import hierfast as hf
from tests import graphs
from tests.graphs import TANGLE, assert_identical, from_text, random_scores
from tests.variants import assert_close, each_precision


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
