import numpy as np
import pytest
from scipy.sparse import coo_matrix, csr_array

from hierfast import Annotations, InputError, Scores
from hierfast.core.containers import expand_to_ontology
from tests.io.samples import TOY, rows


@pytest.mark.parametrize("kind", [np.array, np.float16, csr_array, coo_matrix])
def test_align_goes_by_id(kind):
    scores = Scores(kind([[0.25, 0.5], [0.75, 1.0]]), ["P1", "P2"], ["a", "b"])
    aligned = scores.align(["P3", "P2"], ["b", "c", "a"])
    assert aligned.values.shape == (2, 3)
    assert rows(aligned) == rows(scores.align("P2")) == [("P2", "a", 0.75), ("P2", "b", 1.0)]


def test_annotations_are_sparse_and_negatives_move_along():
    given = Annotations([[1, 0], [0, 0]], ["P1", "P2"], ["G:9", "G:3"], [[0, 0], [0, 1]])
    moved = expand_to_ontology(given, TOY).align(["P2", "P1"])
    assert rows(moved) == [("P1", "G:4")]
    assert moved.negatives.toarray().tolist() == [[0, 0, 1, 0], [0, 0, 0, 0]]


def test_refusals():
    with pytest.raises(InputError, match="shape"):
        Scores([[1, 2]], ["P1"], ["a"])
    with pytest.raises(InputError, match="P1 names more than one"):
        Scores([[1], [2]], ["P1", "P1"], ["a"]).align(["P1"])
