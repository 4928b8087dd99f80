import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import average_precision_score

from hierfast.learn.stacking import (
    DecisionTemplates,
    NaiveBayes,
    SourceScores,
    Stacking,
    WeightedVote,
)

GAPS, PRIOR = np.array([2.0, 1.0, 0.5])[:, None, None], np.array([0.4, 0.2, 0.05])


@pytest.fixture
def problem(rng):
    """Sources that are independent given the label, their labels, and the exact posterior."""
    Y = rng.random((4000, 3)) < PRIOR
    present = rng.random((3, len(Y))) < 0.7
    ratios = GAPS * (rng.normal(size=(3, *Y.shape)) + GAPS * (Y - 0.5)) * present[..., None]
    odds = np.log(PRIOR / (1 - PRIOR))
    scores = expit(odds + ratios / 2) * present[..., None]  # each source is too timid
    sources = SourceScores(scores.astype(np.float32), present)
    return sources, sparse.csc_array(Y), expit(odds + ratios.sum(axis=0))


@pytest.mark.parametrize("rule", [Stacking, NaiveBayes])
def test_the_posterior_is_recovered(problem, rule, monkeypatch):
    sources, labels, posterior = problem
    whole = rule(sources, labels)(sources)
    monkeypatch.setattr("hierfast.learn.stacking._BLOCK_PAIRS", 1)
    monkeypatch.setattr("hierfast.learn.stacking._SHARED_PAIRS", 8000)
    for scores in (whole, rule(sources, labels)(sources)):
        assert np.abs(scores - posterior).mean() < 0.012


def test_vote_and_templates_equal_their_formulas(problem, monkeypatch):
    monkeypatch.setattr("hierfast.learn.stacking._POOLED_PROTEINS", 0)
    sources, labels, _ = problem
    votes, templates = (
        rule(sources, labels)(sources) for rule in (WeightedVote, DecisionTemplates)
    )
    for term, y in enumerate(labels.toarray().T):
        seen = [
            (s[has, term], y[has]) for s, has in zip(sources.scores, sources.present, strict=True)
        ]
        gains = np.array([average_precision_score(t, s) - t.mean() for s, t in seen])
        means = np.array([[s[~t].mean(), s[t].mean()] for s, t in seen])
        for protein, has in enumerate(sources.present.T[:100]):
            own, expected = sources.scores[has, protein, term], [y.mean()] * 2
            if has.any():
                far, near = ((own[:, None] - means[has]) ** 2).sum(axis=0)
                expected = [np.average(own, weights=gains[has]), far / (far + near)]
            found = votes[protein, term], templates[protein, term]
            np.testing.assert_allclose(found, expected, atol=1e-4)
