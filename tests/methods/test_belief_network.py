import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import hierfast as hf
from hierfast.methods import get_method
from tests.graphs import TANGLE
from tests.methods.samples import held_out, log_ratios

PAIR = hf.Ontology.from_edges([], terms=["a", "b"])
LABELS = np.arange(40_000) % 4 == 0
GRID = np.linspace(-3, 3, 13)

each_kind = pytest.mark.parametrize("name", ["bayes-net", "bpal", "bplr"])


def curve_of(name, negative, positive):
    """The logits drawn from two distributions, and the curve fitted on them at `GRID`."""
    x = np.where(LABELS, *(it.rvs(len(LABELS), random_state=0) for it in (positive, negative)))
    method = get_method(name).fit(expit(x)[:, None], csr_array(LABELS[:, None]), PAIR, ["a"])
    return x, log_ratios(method.model, expit(GRID), ["a"])


@pytest.mark.parametrize(
    ("name", "negative", "positive"),
    [
        ("bayes-net", stats.norm(-2, 1.5), stats.norm(1, 1.3)),
        ("bpal", stats.laplace_asymmetric(1.5, -2, 0.7), stats.laplace_asymmetric(0.9, 1, 1.2)),
    ],
)
def test_recovers_known_densities(name, negative, positive):
    expected = positive.logpdf(GRID) - negative.logpdf(GRID)
    np.testing.assert_allclose(curve_of(name, negative, positive)[1], expected, atol=0.2)


def test_logistic_equals_scikit_learn_less_the_prior():
    x, curve = curve_of("bplr", stats.norm(-2, 1), stats.norm(1, 2))
    peer = LogisticRegression(C=1e9, tol=1e-9).fit(x[:, None], LABELS)
    expected = peer.decision_function(GRID[:, None]) - logit(0.25)
    np.testing.assert_allclose(curve, expected, atol=1e-3)


@each_kind
@pytest.mark.parametrize("signal", [-2, 0, 2])
def test_a_lower_score_is_never_stronger_evidence(name, signal):
    scores, labels = held_out(TANGLE, 30, signal=signal)
    model = get_method(name).fit(scores, csr_array(labels), TANGLE).model
    curves = log_ratios(model, expit(np.linspace(-17, 17, 200))[:, None], TANGLE.terms)
    assert np.diff(curves, axis=0).min() > -1e-12


@each_kind
@pytest.mark.parametrize("always", [False, True])
def test_a_term_with_one_class_borrows_from_the_others(name, always, rng):
    labels = np.column_stack([LABELS[:400], np.full(400, always)])
    scores = expit(4 * labels - 2 + rng.standard_normal(labels.shape))
    model = get_method(name).fit(scores, csr_array(labels), PAIR).model
    low, high = log_ratios(model, expit([-2, 2]), ["b"])
    assert high - low > 4
