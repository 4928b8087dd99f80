import numpy as np
import pandas as pd
import pytest

import hierfast as hf
from tests import graphs
from tests.graphs import TANGLE, from_text, random_scores, sparse, with_gaps


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@graphs.each_of(graphs.SMALL)
def test_counts_and_lists_each_violated_edge(ontology, dtype, instruction_set, rng):
    terms = rng.permutation(ontology.terms).tolist()
    scores = random_scores(terms).round(1).astype(dtype)
    expected = [
        (row, parent, child, p[parent], p[child])
        for row, p in enumerate(dict(zip(terms, x, strict=True)) for x in scores.tolist())
        for parent, child in ontology.edges
        if p[child] > p[parent]
    ]
    found = hf.violations(scores, ontology, terms=terms)
    assert sorted(found) == sorted(expected)
    assert (len(found), found.n_edges) == (len(expected), len(ontology.edges))
    assert found.per_protein.tolist() == [sum(v[0] == row for v in expected) for row in range(19)]


def test_names_proteins_and_sees_through_unscored_terms():
    frame = pd.DataFrame({"c": [0.1, 7], "a": [0.2, -3]}, ["P1", "P2"])
    found = hf.violations(frame, from_text("abc"))
    assert list(found) == [("P2", "a", "c", -3, 7)]
    assert repr(found) == "<Violations: 1 in 1 of 2 proteins>"


def test_counts_alike_on_several_threads():
    scores, edges = graphs.real_scores(600, np.float32), graphs.GO.child_csr
    expected = (scores[:, edges.indices] > scores[:, edges.row_indices]).sum(1)
    assert hf.violations(scores, graphs.GO, n_jobs=3).per_protein.tolist() == expected.tolist()


@pytest.mark.parametrize("scores", [np.empty((0, 2)), [0.5, 0.5]], ids=["no rows", "a tie"])
def test_is_false_when_there_are_none(scores):
    assert not hf.violations(scores, from_text("ab"))


def test_nan_is_an_error_and_not_a_pass():
    with pytest.raises(hf.InputError, match="term b is nan"):
        hf.violations([0.5, np.nan], from_text("ab"))


def test_absent_as_zero_finds_what_dense_input_does():
    scores = sparse(with_gaps(random_scores(TANGLE)))
    found, expected = (
        hf.violations(scores, TANGLE, absent="zero"),
        hf.violations(scores.toarray(), TANGLE),
    )
    assert (len(found), sorted(found)) == (len(expected), sorted(expected))


def test_an_absent_term_carries_order_but_is_no_violation():
    scores = sparse(np.array([[np.nan, np.nan, 0.5], [0.25, np.nan, 0.5]]))
    found = hf.violations(scores, from_text("abc"))
    assert found.per_protein.tolist() == [0, 1]
    assert [(v.protein, v.parent, v.parent_score, v.child_score) for v in found] == [
        (1, "a", 0.25, 0.5)
    ]
