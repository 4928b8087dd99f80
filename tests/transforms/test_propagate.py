import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csc_matrix, csr_array

from hierfast import Annotations, InputError, Ontology, Scores, propagate, to_slim
from hierfast.transforms.inputs import as_annotations
from tests.io.samples import TOY, rows

CLOSED = [("P1", "G:1"), ("P1", "G:2"), ("P1", "G:4")]
each_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@pytest.mark.parametrize("kind", [np.array, csr_array, csc_matrix])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_matrices_keep_their_kind(kind, dtype):
    labels = kind(np.array([[1, 0, 0], [0, 0, 0]], dtype))
    closed = propagate(labels, TOY, terms=["G:4", "G:3", "G:1"])
    assert (type(closed), closed.dtype) == (type(labels), dtype)
    assert csr_array(closed).toarray().tolist() == [[1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("given", [Annotations([[1]], ["P1"], ["G:4"]), {"P1": ["G:4"]}])
def test_annotations_gain_terms(given):
    assert rows(propagate(given, TOY)) == CLOSED


@each_library
@pytest.mark.parametrize(
    "more", [{}, {"term": [["G:4", "G:2"]]}, {"aspect": ["P"]}, {"taxon": [9606]}]
)
def test_frames(frame, more):
    closed = propagate(frame({"protein": ["P1"], "term": ["G:4"]} | more), TOY)
    assert isinstance(closed, frame)
    assert rows(closed) == CLOSED


@each_library
@pytest.mark.parametrize("labels", [[1, 0], [True, False], [1.0, -1.0], ["1", "0"]])
@pytest.mark.parametrize("names", [["protein", "term", "label"], ["a", "b", "c"]])
def test_rows_labelled_0_are_no_annotations(frame, labels, names):
    truth = frame(dict(zip(names, [["P1", "P1"], ["G:4", "G:3"], labels], strict=True)))
    assert rows(as_annotations(truth, TOY)) == [("P1", "G:4")]
    assert rows(propagate(truth, TOY)) == [(*pair, 1) for pair in CLOSED]


@each_library
def test_a_missing_label_is_refused(frame):
    truth = frame({"protein": ["P1", "P1"], "term": ["G:4", "G:3"], "label": [1, None]})
    with pytest.raises(InputError, match="P1 for term G:3"):
        as_annotations(truth, TOY)


def test_scores_never_stand_in_for_proteins():
    with pytest.raises(InputError, match="no column of proteins"):
        propagate(pd.DataFrame({"term": ["G:4"], "score": [0.5]}, index=["P1"]), TOY)


def test_slim():
    scores = Scores([[0.8, 0.1]], ["P1"], ["G:4", "G:2"])
    assert to_slim(scores, TOY, ["G:3", "G:2"]).values.tolist() == [[0.8, 0]]
    pairs = pd.DataFrame({"protein": ["P1"], "term": ["G:4"]})
    assert rows(to_slim(pairs, TOY, ["G:3", "G:2"])) == [("P1", "G:2")]
    with pytest.raises(InputError, match="tiny is neither a file nor a slim"):
        to_slim(scores, TOY, "tiny")


@pytest.mark.parametrize("depth", [20, 300], ids=["ancestors listed", "too deep to list"])
def test_many_labels_close_as_dense_ones_do(rng, depth):
    edges = [(f"{k - step:03}", f"{k:03}") for k in range(depth) for step in (2, 3) if k >= step]
    ladder = Ontology.from_edges(edges)
    terms = rng.permutation(ladder.terms)
    labels = rng.random((2000, depth)) < 2 / depth
    closed = propagate(csr_array(labels), ladder, terms=terms)
    expected = propagate(labels, ladder, terms=terms)
    assert closed.nnz == expected.sum()
    np.testing.assert_array_equal(closed.toarray(), expected)


def test_a_slim_may_be_a_file_but_not_an_empty_one(tmp_path):
    (tmp_path / "slim.txt").write_text("G:2\n")
    assert to_slim({"P1": ["G:4"]}, TOY, tmp_path / "slim.txt").to_frame().rows() == [("P1", "G:2")]
    (tmp_path / "slim.txt").write_text("")
    with pytest.raises(InputError, match=r"slim\.txt lists no terms"):
        to_slim({"P1": ["G:4"]}, TOY, tmp_path / "slim.txt")


def test_proteins_outside_a_slim_are_counted(caplog):
    to_slim({"P1": ["G:4"], "P2": ["G:3"]}, TOY, ["G:2"])
    assert caplog.messages == ["1 protein reached no slim term: P2"]
