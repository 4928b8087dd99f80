import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.stream.resume import fingerprint
from hierfast.transforms.fit import fit_method
from tests.graphs import assert_identical
from tests.metrics.samples import WIDE, labels, noisy

IDS = [f"P{k:03}" for k in range(120)]
TRUTH = hf.Annotations(labels(120), IDS, WIDE.terms)
SCORES = hf.Scores(noisy(labels(120)), IDS, WIDE.terms)
FITTED = fit_method("bplr", SCORES, TRUTH, WIDE)
EXPECTED = hf.reconcile(SCORES.values, WIDE, FITTED)
IN_X = np.array(WIDE.aspects) == "X"


def test_takes_every_kind_of_input_and_matches_by_id(tmp_path):
    hf.write_scores(SCORES, tmp_path / "scores.npz")
    hf.write_annotations(TRUTH, tmp_path / "truth.tsv")
    backwards = SCORES.align(["other", *IDS[::-1]], WIDE.terms[::-1])
    for scores, truth in [
        (backwards, TRUTH),
        (tmp_path / "scores.npz", tmp_path / "truth.tsv"),
        (pd.DataFrame(SCORES.values, IDS, WIDE.terms), TRUTH.to_frame()),
        (SCORES.values, labels(120)),
        (da.from_array(SCORES.values, 50), csr_array(labels(120))),
    ]:
        method = fit_method("bplr", scores, truth, WIDE)
        np.testing.assert_allclose(hf.reconcile(SCORES.values, WIDE, method), EXPECTED, atol=1e-9)


@pytest.mark.parametrize("name", ["bayes-net", "bpal", "bplr", "meta-integration"])
def test_a_protein_counts_only_in_its_annotated_aspects(name):
    lacks_x = ~labels(120)[:, IN_X].any(axis=1)
    assert lacks_x.sum() > 10
    changed = hf.Scores(np.where(lacks_x[:, None] & IN_X, 1, SCORES.values), IDS, WIDE.terms)
    one, other = (fit_method(name, it, TRUTH, WIDE) for it in (SCORES, changed))
    results = (hf.reconcile(SCORES.values, WIDE, it) for it in (one, other))
    np.testing.assert_allclose(*results, atol=1e-9)


def test_an_aspect_without_annotations_is_only_projected(caplog):
    method = fit_method("bpal", SCORES.values, labels(120) * IN_X, WIDE)
    result, projected = (hf.reconcile(SCORES.values, WIDE, it) for it in (method, "isotonic"))
    assert_identical(result[:, ~IN_X], projected[:, ~IN_X])
    assert "nothing about 15 terms" in caplog.text


@pytest.mark.parametrize("absent", ["unscored", "zero"])
def test_a_long_table_is_fitted_as_it_will_be_seen(absent):
    is_leaf = [not WIDE.children(term) for term in WIDE]
    leaves = SCORES.values * is_leaf
    seen = hf.reconcile(leaves, WIDE, "max") if absent == "unscored" else leaves
    table = hf.Scores(csr_array(leaves), IDS, WIDE.terms).to_frame()
    expected = fit_method("bpal", hf.Scores(seen, IDS, WIDE.terms), TRUTH, WIDE)
    assert fingerprint(fit_method("bpal", table, TRUTH, WIDE, absent=absent)) == fingerprint(
        expected
    )


def test_columns_that_meet_in_one_term_act_as_one_and_unknown_ones_are_ignored():
    edges = WIDE.child_csr
    aliased = hf.Ontology(
        WIDE.terms, edges.row_indices, edges.indices, aspects=WIDE.aspects, aliases={"old": "X:3"}
    )
    column, values = WIDE.index("X:3"), SCORES.values.copy()
    values[::2, column] = 0
    more = np.column_stack([values, SCORES.values[:, column], values[:, 0]])
    method = fit_method("bplr", hf.Scores(more, IDS, [*WIDE.terms, "old", "?"]), TRUTH, aliased)
    assert fingerprint(method) == fingerprint(FITTED)


def test_runs_on_dask_and_from_file_to_file(tmp_path):
    assert_identical(
        hf.reconcile(da.from_array(SCORES.values, 7), WIDE, FITTED).compute(), EXPECTED
    )
    hf.write_scores(SCORES, tmp_path / "in.npz")
    tally = hf.reconcile_file(tmp_path / "in.npz", tmp_path / "out.npz", WIDE, FITTED)
    assert_identical(hf.read_scores(tmp_path / "out.npz").values, EXPECTED)
    assert (tally.violations_after, tally.n_unconverged) == (0, 0)


def test_forbidden_terms_stay_zero(tmp_path):
    hf.write_scores(SCORES, tmp_path / "in.npz")
    hf.reconcile_file(
        tmp_path / "in.npz", tmp_path / "out.npz", WIDE, FITTED, forbidden_terms=["X:0"]
    )
    assert hf.read_scores(tmp_path / "out.npz").values.any(axis=0).tolist() == (~IN_X).tolist()


def test_parameters_are_kept_and_other_methods_need_no_fit():
    assert fit_method("bpal", SCORES, TRUTH, WIDE, max_rounds=3).max_rounds == 3
    assert fit_method("tpr-w", SCORES, TRUTH, WIDE, w=0.2) == hf.methods.TPRW(w=0.2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": TRUTH.align(IDS[:5])}, "at least 20"),
        ({"truth": {"other": ["X:1"]}}, "share no protein"),
        ({"scores": hf.Scores(SCORES.values - 1, IDS, WIDE.terms)}, "protein P0.*sigmoid"),
        ({"model": None}, "no parameter 'model'"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(hf.InputError, match=message):
        fit_method("bpal", **{"scores": SCORES, "truth": TRUTH, "ontology": WIDE} | changes)
