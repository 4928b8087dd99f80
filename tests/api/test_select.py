import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from hierfast import Annotations, InputError, Scores, forbid, reconcile, select
from hierfast.methods import METHODS
from tests.io.samples import TOY, rows

VALUES = np.float32([[0.9, 0.7, 0.3, 0.7], [0.9, 0.1, 0.2, 0.8]])
SCORES = Scores(VALUES, ["P1", "P2"], TOY.terms)


@pytest.mark.parametrize("kind", [np.array, csr_array])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"min_score": 0.7}, [[1, 1, 0, 1], [1, 0, 0, 1]]),
        ({"min_score": 0.5, "most_specific": True}, [[0, 0, 0, 1], [0, 0, 0, 1]]),
        ({"most_specific": True}, [[0, 0, 1, 1], [0, 0, 1, 1]]),
        ({"top": 2}, [[1, 1, 0, 0], [1, 0, 0, 1]]),
    ],
)
def test_select(kind, options, kept):
    result = select(kind(VALUES[:, ::-1]), TOY, terms=TOY.terms[::-1], **options)
    assert result.dtype == np.float32
    assert (csr_array(result).toarray()[:, ::-1] == VALUES * kept).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(frame):
    pairs = {"gene": [7, 7], "term": ["G:1", "G:4"]}
    assert rows(select(frame(pairs), TOY, most_specific=True)) == [(7, "G:4")]
    assert rows(select(frame(pairs | {"score": [0.5, 0.2]}), TOY, top=1)) == [(7, "G:1", 0.5)]
    with pytest.raises(InputError, match="'score' must hold numbers"):
        select(frame(pairs | {"score": ["0.5", "n/a"]}), TOY)


def test_nan_is_not_ranked():
    with pytest.raises(InputError, match="P1 for term G:2 is nan"):
        select(Scores([[0.5, np.nan]], ["P1"], ["G:1", "G:2"]), TOY, top=1)


@pytest.mark.parametrize("terms", ["G:2", ["G:2"], np.array(["G:2"]), pd.Series(["G:2"])])
def test_forbid_to_all(terms):
    assert (forbid(VALUES, TOY, terms) == VALUES * [1, 0, 1, 0]).all()


@pytest.mark.parametrize("kind", [np.array, csr_array])
@pytest.mark.parametrize(
    "forbidden",
    [
        {"P2": ["G:2"], "P9": ["G:1"]},
        pl.DataFrame({"protein": ["P2"], "term": ["G:2"]}),
        Annotations([[0, 1]], ["P2"], ["G:2", "G:3"], negatives=[[1, 0]]),
    ],
)
def test_forbid_by_protein(kind, forbidden):
    result = forbid(Scores(kind(VALUES), SCORES.proteins, TOY.terms), TOY, forbidden)
    assert (csr_array(result.values).toarray() == VALUES * [[1, 1, 1, 1], [1, 0, 1, 0]]).all()


@pytest.mark.parametrize("method", METHODS)
def test_no_method_raises_a_forbidden_term(method):
    assert not reconcile(forbid(VALUES, TOY, ["G:2"]), TOY, method)[:, [1, 3]].any()


def test_forbid_needs_shared_proteins():
    with pytest.raises(InputError, match="same ids"):
        forbid(SCORES, TOY, {"Q1": ["G:2"]})
