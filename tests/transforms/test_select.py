import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from hierfast import InputError, Scores, select
from tests.io.samples import TOY, rows

VALUES = np.float32([[0.9, 0.7, 0.3, 0.7], [0.9, 0.1, 0.2, 0.8]])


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
