"""Which term each column stands for."""

import numpy as np
import pytest

import hierfast as hf
from tests.graphs import assert_identical, from_text, random_scores
from tests.variants import each_method

RENAMED = hf.Ontology(["a", "b", "c"], [0, 1], [1, 2], aliases={"old b": "b"}, obsolete=["gone"])


def test_order_holds_through_an_unscored_term():
    assert hf.reconcile([0.9, 0.2], from_text("abc"), "htd", terms=["c", "a"]).tolist() == [0.2] * 2


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, lambda ids: np.array(ids, "S")])
def test_terms_may_be_any_sequence(kind):
    result = hf.reconcile([0.9, 0.2], from_text("abc"), "max", terms=kind(["c", "a"]))
    assert result.tolist() == [0.9, 0.9]


@pytest.mark.parametrize("kind", [list, np.array])
def test_terms_changed_in_place_are_read_again(kind):
    toy, terms = from_text("ab"), kind(["a", "b"])
    assert hf.reconcile([0.1, 0.9], toy, "htd", terms=terms).tolist() == [0.1, 0.1]
    terms[:] = ["b", "a"]
    assert hf.reconcile([0.1, 0.9], toy, "htd", terms=terms).tolist() == [0.1, 0.9]


@each_method
def test_an_alt_id_stands_for_its_term(method, caplog):
    scores = random_scores("abc")
    result = hf.reconcile(scores, RENAMED.subset(), method, terms=["a", "old b", "c"])
    assert_identical(result, hf.reconcile(scores, RENAMED, method))
    assert "old b -> b" in caplog.text


@each_method
def test_columns_that_meet_both_get_the_result_of_their_maximum(method):
    scores = random_scores(range(4))
    merged = np.column_stack([scores[:, 1], scores[:, [0, 3]].max(1), scores[:, 2]])
    result = hf.reconcile(scores, RENAMED, method, terms=["old b", "a", "c", "b"])
    assert_identical(result, hf.reconcile(merged, RENAMED, method)[:, [1, 0, 2, 1]])


@each_method
def test_unknown_and_obsolete_columns_pass_through(method, caplog):
    scores = random_scores(range(5))
    result = hf.reconcile(scores, RENAMED.subset(), method, terms=["gone", "a", "b", "c", "new"])
    assert_identical(result[:, 1:4], hf.reconcile(scores[:, 1:4], RENAMED, method))
    assert_identical(result[:, [0, 4]], scores[:, [0, 4]])
    assert "passed through 2 columns" in caplog.text
