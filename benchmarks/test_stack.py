"""The stack.

DIAMOND transfer for 2,000 proteins of CAFA3's validation set. The peer is sparse `isotonic` on the
stack's candidate pairs, which are about 1,000 for each protein.
"""

import pytest

import hierfast as hf
from benchmarks.stack import diamond, go_2016, labels


@pytest.fixture(scope="module")
def problem(data):
    go, truth = go_2016(), labels("valid").align(labels("valid").proteins[:2000])
    scores = diamond("valid").align(truth.proteins)

    def fit():
        return hf.fit_method("stack", scores, truth, go, reference=labels("train"))

    return go, scores, fit, fit()


@pytest.mark.case("Applying `stack`", "`isotonic` on its candidates", goal=2)
def test_applying_against_isotonic(problem, versus, report, monkeypatch):
    go, scores, _, stack = problem
    with monkeypatch.context() as patch:
        patch.setattr("hierfast.methods.rescoring.MIN_LISTED_SCORE", 0)
        candidates = hf.Scores(stack.combine([scores], go, None), scores.proteins, go.terms)
    versus(lambda: hf.reconcile(scores, go, stack), lambda: hf.reconcile(candidates, go))
    report(f"{candidates.values.nnz:,} pairs")


@pytest.mark.case("Fitting `stack`", "Applying it", goal=20)
def test_fitting_against_applying(problem, versus):
    go, scores, fit, stack = problem
    versus(fit, lambda: hf.reconcile(scores, go, stack), rounds=3)
