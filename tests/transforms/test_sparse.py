"""Sparse matrices, sparse `Scores` and long tables come back as what they were."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import hierfast as hf
from tests import naive
from tests.graphs import GO, TANGLE, assert_identical, from_text, random_scores, sparse, with_gaps
from tests.transforms.test_columns import RENAMED
from tests.variants import assert_close, each_method, each_precision

TOY = from_text("abc")
FORMATS = ["csr", "csc", "coo", "lil", "dok", "bsr"]
each_library = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "Polars"])


def table(library, rows):
    columns = zip(("protein", "term", "score"), zip(*rows, strict=True), strict=True)
    return library.DataFrame({name: list(values) for name, values in columns})


def pairs(frame):
    found = dict(
        zip(zip(frame["protein"], frame["term"], strict=True), frame["score"], strict=True)
    )
    assert len(found) == len(frame)
    return found


@each_precision
@pytest.mark.parametrize("kind", [f"{f}_{k}" for f in FORMATS for k in ("array", "matrix")])
def test_every_format_keeps_its_kind_and_stores_no_zeros(kind, dtype):
    scores = with_gaps(random_scores(TANGLE, 5, dtype))
    given = getattr(sp, kind)(sparse(scores), **({"blocksize": (1, 1)} if "bsr" in kind else {}))
    result = hf.reconcile(given, TANGLE, "map")
    assert type(result) is type(given)
    assert_identical(result.toarray(), naive.reconcile(scores, TANGLE, "map").astype(dtype))
    assert result.nnz == np.count_nonzero(result.toarray())
    assert_identical(given.toarray(), np.nan_to_num(scores))


def test_diagonal_format():
    result = hf.reconcile(sp.dia_array(np.eye(3) / 2), TOY)
    assert type(result) is sp.dia_array
    assert_identical(result.toarray(), np.tri(3) / 2)


def test_one_dimensional_array():
    result = hf.reconcile(sp.coo_array([0, 0.5, 0]), TOY)
    assert result.toarray().tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64])
def test_integers_and_booleans_give_float64(dtype):
    result = hf.reconcile(sp.csr_array([[0, 1, 0]], dtype=dtype), TOY)
    assert_identical(result.toarray(), np.array([[1.0, 1, 0]]))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_read_only_arrays_with_unsorted_columns(index_type):
    given = sp.csr_array(([0.75, 0.25], np.array([2, 0], index_type), np.array([0, 2], index_type)))
    for array in (given.data, given.indices, given.indptr):
        array.flags.writeable = False
    assert hf.reconcile(given, TOY).toarray().tolist() == [[0.5] * 3]


@pytest.mark.parametrize("n_proteins", [0, 1, 20])
@each_method
def test_nothing_stored(method, n_proteins):
    result = hf.reconcile(sp.csr_array((n_proteins, 3)), TOY, method)
    assert (result.shape, result.nnz) == ((n_proteins, 3), 0)


@each_method
def test_merged_and_unknown_columns_are_treated_as_in_dense_input(method):
    terms = ["old b", "a", "gone", "c", "b"]
    scores = sparse(with_gaps(random_scores(terms)))
    result = hf.reconcile(scores, RENAMED, method, terms=terms, absent="zero")
    assert_identical(result.toarray(), hf.reconcile(scores.toarray(), RENAMED, method, terms=terms))


def test_a_matrix_gains_no_columns_but_labelled_scores_do():
    matrix = sp.csr_array([[0.75, 0]])
    assert hf.reconcile(matrix, TOY, terms=["c", "a"]).toarray().tolist() == [[0.75, 0.75]]
    result = hf.reconcile(hf.Scores(matrix, ["P1"], ["c", "a"]), TOY)
    assert result.is_sparse
    assert pairs(result.to_frame()) == {("P1", term): 0.75 for term in "abc"}


@pytest.mark.parametrize("terms", [["c", "a"], ["c", "a", "b"]], ids=["some terms", "all terms"])
def test_per_term_values_follow_the_columns_of_labelled_scores(terms):
    scores = hf.Scores(sp.csr_array([[1.0, 0.2, 0][: len(terms)]]), ["P1"], terms)
    result = hf.reconcile(scores, TOY, weights=[1, 3, 1][: len(terms)])
    assert_close(result.values.toarray(), [[0.4] * 3])


def test_labelled_scores_may_not_repeat_a_column():
    with pytest.raises(hf.InputError, match="Keep one"):
        hf.reconcile(hf.Scores(sp.csr_array([[0.75, 0.25]]), ["P1"], ["c", "c"]), TOY)


def test_repeated_entries_of_a_matrix_add_up_as_in_scipy():
    given = sp.coo_array(([0.25, 0.5], ([0, 0], [2, 2])))
    assert hf.reconcile(given, TOY).toarray().tolist() == [[0.75] * 3]


@pytest.mark.parametrize("absent", ["unscored", "zero"])
@each_library
@each_method
def test_a_long_table_in_any_order(method, library, absent, rng):
    scores = with_gaps(random_scores(TANGLE, 6))
    stored = rng.permutation(np.argwhere(~np.isnan(scores)))
    given = table(library, [(f"P{i}", TANGLE.terms[j], scores[i, j]) for i, j in stored])
    result = hf.reconcile(given, TANGLE, method, absent=absent)
    expected = hf.reconcile(sparse(scores), TANGLE, method, absent=absent).todok()
    assert (type(result), list(result.columns)) == (type(given), list(given.columns))
    assert pairs(result) == {(f"P{i}", TANGLE.terms[j]): q for (i, j), q in expected.items()}


@each_method
def test_a_table_of_leaves_survives(method, rng):
    leaves = rng.choice([term for term in GO if not GO.children(term)], 30, replace=False).tolist()
    rows = [(f"P{k % 3}", leaf, rng.uniform(0.6, 1)) for k, leaf in enumerate(leaves)]
    result = pairs(hf.reconcile(table(pl, rows), GO, method))
    assert set(result) == {(p, term) for p, leaf, _ in rows for term in (leaf, *GO.ancestors(leaf))}
    expected = [1 if method in ("hbayes", "map") else score for *_, score in rows]
    assert_close(np.array([result[p, leaf] for p, leaf, _ in rows]), expected)


@each_library
def test_a_repeated_pair_keeps_its_maximum_and_old_ids_are_remapped(library, caplog):
    rows = [("007", "b", 0.25), ("007", "old b", 0.5), ("007", "b", 0.125), ("007", "gone", 1.0)]
    result = hf.reconcile(table(library, rows), RENAMED)
    assert pairs(result) == {("007", "a"): 0.5, ("007", "b"): 0.5}
    assert "old b -> b" in caplog.text
    assert "gone" in caplog.text


@each_library
def test_a_stored_zero_in_a_table_is_a_score(library):
    result = hf.reconcile(table(library, [("P1", "a", 0.0), ("P1", "b", 0.5)]), TOY)
    assert pairs(result) == {("P1", "a"): 0.25, ("P1", "b"): 0.25}


@each_library
def test_a_table_keeps_float32_and_numbers_as_protein_ids(library):
    given = library.DataFrame({"protein": [7], "term": ["b"], "score": np.float32([0.1])})
    result = hf.reconcile(given, TOY)
    assert result["score"].dtype == given["score"].dtype
    assert pairs(result) == {(7, "a"): np.float32(0.1), (7, "b"): np.float32(0.1)}


@each_library
def test_a_table_without_rows(library):
    result = hf.reconcile(table(library, [("P1", "a", 0.5)]).head(0), TOY)
    assert (len(result), list(result.columns)) == (0, ["protein", "term", "score"])


@pytest.mark.parametrize("value", [np.nan, np.inf, -0.5, 1.5])
@each_method
def test_stored_scores_must_lie_from_0_to_1(method, value):
    with pytest.raises(hf.InputError, match=f"row 1 for term a is {value}"):
        hf.reconcile(sp.csr_array([[0.5, 0], [0, value]]), TOY, method, terms=["c", "a"])


@each_library
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("P2", "b", np.nan), "protein P2 for term b is nan"),
        (("P1", "a", np.nan), "protein P1 for term a is nan"),
        (("P9", "a", -1.0), "protein P9 for term a is -1"),
        (("P2", "b", None), "protein P2 for term b"),
        ((None, "b", 0.5), "protein"),
    ],
)
def test_bad_rows(row, message, library):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile(table(library, [("P1", "a", 0.5), row]), TOY)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 4), {}, "4 columns, but the ontology has 3"),
        ((2, 3), {"terms": list("aba")}, "Duplicate columns"),
        ((2, 3), {"absent": "zeros"}, "Did you mean 'zero'"),
        ((2, 3), {"out": np.zeros((2, 3))}, "out"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile(sp.csr_array(shape), TOY, **options)
