"""The CAFA curves against their definition, and where they differ from cafaeval on purpose."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import f1_score

import hierfast as hf
from hierfast.metrics.curves import THRESHOLDS, term_f_curves, threshold_curves
from tests.metrics.samples import TWO, WIDE, labels, noisy, table


def naive_row(scores, truth, known, weights, aspect, tau, propagation, norm, roots):
    scores = dict(zip(WIDE, scores.T.copy(), strict=True))
    for term in reversed(WIDE.terms):
        below = np.max([0 * scores[term], *(scores[c] for c in WIDE.children(term))], axis=0)
        raised = {"max": below > scores[term], "fill": scores[term] == 0, "none": False}
        scores[term] = np.where(raised[propagation], below, scores[term])
    in_aspect = np.array(WIDE.aspects) == aspect
    proteins = truth[:, in_aspect].any(axis=1)
    counts = (in_aspect & ((WIDE.depths > 0) | roots)) * weights * ~known
    predicted = np.column_stack(list(scores.values())) >= tau
    hit, said, true = ((m * counts)[proteins].sum(1) for m in (predicted & truth, predicted, truth))
    covered, everyone = (said > 0).sum(), (true > 0).sum() if known.any() else len(true)
    n = covered if norm == "pred" else everyone
    pr = (hit[said > 0] / said[said > 0]).sum() / (everyone if norm == "gt" else covered)
    rc = (hit[true > 0] / true[true > 0]).sum() / n
    mi, ru = (said - hit).sum() / n, (true - hit).sum() / n
    micro = 2 * hit.sum() / (said.sum() + true.sum())
    return {
        "pr": pr,
        "rc": rc,
        "f": 2 * pr * rc / (pr + rc),
        "s": np.hypot(mi, ru),
        "f_micro": micro,
    }


@pytest.mark.parametrize("kind", [np.asarray, np.float32, csr_array])
@pytest.mark.parametrize(
    ("propagation", "norm", "roots", "partial"),
    [
        ("max", "cafa", True, False),
        ("fill", "pred", True, False),
        ("none", "gt", False, False),
        ("fill", "cafa", False, False),
        ("max", "cafa", True, True),
    ],
)
def test_equal_the_definition(rng, kind, propagation, norm, roots, partial):
    truth, ia = labels(40), rng.random(len(WIDE)) + 0.1
    known = labels(40, 0.03, seed=5) & partial
    scores = noisy(truth) * (rng.random(truth.shape) < 0.3)
    settings = {"propagation": propagation, "norm": norm, "roots": roots}
    scope = {"ia": ia, "known": known if partial else None}
    curves = hf.evaluate(kind(scores), truth, WIDE, step=0.1, **scope, **settings).curves
    assert len(curves) >= 16
    for row in curves.to_dicts():
        for suffix, weights in [("", 1), ("_w", ia)]:
            expected = naive_row(scores, truth, known, weights, row["ns"], row["tau"], **settings)
            assert {name: row[name + suffix] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_score_on_a_threshold_passes_it(dtype):
    scores = (np.arange(1, 100) / 100).astype(dtype)[:, None]
    report = hf.evaluate(scores, np.ones((99, 1)), TWO, terms=["a"])
    assert report.curves["n"].to_list() == list(range(99, 0, -1))
    assert report.per_term(0.07)["predicted"].to_list() == [93]


def test_a_cap_keeps_the_best_terms_of_each_aspect():
    scores = table("P c 0.2, P z 0.1, P d 0.9")
    assert hf.evaluate(scores, {"P": ["d", "z"]}, TWO, max_terms=1).curves["f"].min() == 1


@pytest.mark.parametrize("kind", [np.float32, csr_array])
@pytest.mark.parametrize("most", [1, 2, 7, 14, 10**30])
def test_a_cap_equals_selecting_first(kind, most):
    truth = labels(60)
    scores = kind(noisy(truth).round(1))
    capped = hf.evaluate(scores, truth, WIDE, max_terms=most, step=0.2)
    selected = hf.select(scores, WIDE, top=min(most, 99), per_aspect=True)
    assert capped.curves.equals(hf.evaluate(selected, truth, WIDE, step=0.2).curves)


def test_a_cap_keeps_ancestors_first_among_ties():
    assert hf.evaluate(table("P d 0.5, P b 0.5"), {"P": ["b"]}, TWO, max_terms=1).score == 1


def test_an_aspect_without_predictions_scores_zero():
    report = hf.evaluate(table("P d 0.5"), {"P": ["d", "z"]}, TWO)
    assert (report.fmax, report.smin, report.score) == ({"X": 1, "Y": 0}, {"X": 0, "Y": 2}, 1)


def test_predicting_nothing_is_no_perfect_distance():
    assert hf.evaluate(table("P d 0.5"), {"P": ["d", "z"]}, TWO, norm="pred").smin["Y"] == 2


@pytest.mark.parametrize("score", [-0.1, 1.5, np.nan])
def test_scores_outside_the_unit_interval_are_refused(score):
    with pytest.raises(hf.InputError, match="protein P for term d"):
        hf.evaluate(hf.Scores([[score]], ["P"], ["d"]), {"P": ["d"]}, TWO)


def test_a_protein_with_nothing_left_to_find_counts_only_against():
    scores, truth = table("P d 0.5, Q c 0.5"), {"P": ["d"], "Q": ["b"]}
    best = hf.evaluate(scores, truth, TWO, known={"Q": ["b"]}).best().row(0, named=True)
    assert [best[name] for name in ("n", "cov", "pr", "rc")] == [2, 1, 0.5, 1]


@pytest.mark.parametrize("kind", [np.asarray, csr_array, lambda it: iter(np.split(it, [7, 30]))])
@pytest.mark.parametrize("metric", ["f", "s", "f_micro"])
def test_curves_of_plain_matrices_equal_the_report(kind, metric):
    truth = labels(40)
    scores = noisy(truth)
    curves = threshold_curves(
        kind(scores[:, ::-1]), csr_array(truth[:, ::-1]), WIDE, WIDE.terms[::-1], roots=False
    )
    expected = hf.evaluate(scores, truth, WIDE, propagation="none", roots=False).best(metric)
    assert curves.best(metric).value == pytest.approx(expected[metric].to_list())
    assert curves.best(metric).threshold.tolist() == expected["tau"].to_list()


@pytest.mark.parametrize(("ties", "threshold"), [("first", 0.21), ("middle", 0.5)])
def test_a_tie_goes_to_the_first_or_the_middle_threshold(ties, threshold):
    # Any threshold from 0.21 to 0.8 is right in Y. No protein is annotated in X.
    curves = threshold_curves(np.array([[0.8, 0.2]]), csr_array([[True, False]]), TWO, ["y", "z"])
    assert curves.best("f", ties=ties).threshold.tolist() == [threshold]
    expected = {term: threshold if term in "yz" else 0.01 for term in TWO}
    assert dict(zip(TWO, curves.term_thresholds(TWO, "f", ties=ties), strict=True)) == expected


def test_term_curves_equal_scikit_learns_f():
    truth = labels(40)
    scores = noisy(truth)
    curves = term_f_curves(iter(np.split(scores, [7])), csr_array(truth))
    for k in 0, 6, 49, 98:
        expected = f1_score(truth, scores >= THRESHOLDS[k], average=None, zero_division=0)
        assert curves[:, k] == pytest.approx(expected)
