import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from hierfast import Annotations, InputError, Scores, forbid, reconcile
from hierfast.methods import METHODS
from tests.io.samples import TOY

VALUES = np.float32([[0.9, 0.7, 0.3, 0.7], [0.9, 0.1, 0.2, 0.8]])
SCORES = Scores(VALUES, ["P1", "P2"], TOY.terms)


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
