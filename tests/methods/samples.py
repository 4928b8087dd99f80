"""Held-out scores for the methods that learn, and what a fitted one makes of a score."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, logit

import hierfast as hf
from hierfast.methods import LEARNED_METHODS, get_method
from hierfast.methods.belief_network import EvidenceCurves
from hierfast.methods.learned import TermwiseMethod

TERMWISE = [name for name, kind in LEARNED_METHODS.items() if issubclass(kind, TermwiseMethod)]
each_learner = pytest.mark.parametrize("name", LEARNED_METHODS)


def held_out(ontology, n_proteins=70, seed=0, signal=1.5):
    """Scores whose errors are independent, and their propagated labels."""
    rng = np.random.default_rng(seed)
    shape = n_proteins, len(ontology)
    labels = hf.propagate(rng.random(shape) < min(0.3, 2 / len(ontology)), ontology) > 0
    return expit(signal * labels - 1 + rng.standard_normal(shape)), labels


def fitted(name, ontology, **parameters):
    scores, labels = held_out(ontology)
    return get_method(name, **parameters).fit(scores, csr_array(labels), ontology)


def log_ratios(model, scores, terms):
    """The curves of `model` at `scores`, whose last axis follows `terms`."""
    curve = EvidenceCurves(*model.evidence[[model.terms.index(term) for term in terms]].T)
    x = logit(np.clip(scores, 1e-7, 1 - 1e-7))
    inside = x.clip(curve.low, curve.high)
    u, tail = inside - curve.centre, np.where(x > inside, curve.slope_above, curve.slope_below)
    return (curve.level + curve.slope * u + curve.curvature * u**2 + tail * (x - inside)).clip(
        -16, 16
    )


def biased(ontology, n_proteins=400):
    """As `held_out`, with each term on a scale of its own. The stack has much to gain on these."""
    scores, labels = held_out(ontology, n_proteins)
    return scores ** np.linspace(3, 0.3, len(ontology)), labels
