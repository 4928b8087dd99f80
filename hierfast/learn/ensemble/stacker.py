"""One logistic model, shared by all terms, that joins the scores of several learners."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from hierfast.learn.base import Floats
from hierfast.learn.tasks import one_blas_thread

_MOST_PAIRS = 1 << 19
_FEWEST_POSITIVES = 20  # below this, leaving one out turns the scores against the labels
_PSEUDOCOUNT = 0.3
_PENALTY = 3.0


class Pairs:
    """A weighted sample of the (protein, term) pairs of `Y`, for the stacker to learn from.

    `counts` is how many of the `n_trained` proteins that the members learned from have each
    term. With `inside`, those of `Y` are among them, and each is taken out of its own priors.
    """

    def __init__(self, Y: Any, counts: Any, n_trained: int, inside: bool, random: Any) -> None:
        # Common terms decide the ranking, so their negatives are drawn more often.
        chances = np.sqrt(counts + 1.0)
        chances = np.minimum(chances * _MOST_PAIRS / (chances.sum() * Y.shape[0]), 1)
        if np.prod(Y.shape) <= _MOST_PAIRS:
            chances[:] = 1
        labels = Y.toarray()
        drawn = labels | (random.random(Y.shape, np.float32) < chances)
        if inside:  # a term's only protein has no counterpart among the negatives
            drawn &= ~(labels & (counts == 1))
        self.places = np.nonzero(drawn)
        self.labels, terms = labels[self.places], self.places[1]
        self.weights = np.where(self.labels, 1, 1 / chances[terms])
        self.priors = priors(counts[terms] - inside * self.labels, n_trained - inside)


def priors(counts: Any, n_proteins: int) -> Floats:
    """The share of proteins with each term, kept away from 0 and 1."""
    return np.asarray((counts + _PSEUDOCOUNT) / (n_proteins + 2 * _PSEUDOCOUNT), np.float32)


def fit_stacker(pairs: Pairs, scores: Sequence[Floats]) -> Floats:
    """The coefficients for `stack`, from each member's held-out `scores` of the `pairs`.

    They are shrunk towards the mean of the members' log-odds.
    """
    start = np.r_[0, 1, np.tile([1 / len(scores), 0], len(scores))]
    if pairs.labels.sum() < _FEWEST_POSITIVES:
        return np.asarray(start, np.float32)
    design = np.stack(list(_features(scores, pairs.priors)), axis=1, dtype=float)

    def loss(coef: NDArray[np.float64]) -> tuple[float, Any]:
        odds, shift = design @ coef, coef - start
        value = pairs.weights @ (np.logaddexp(0, odds) - pairs.labels * odds)
        slope = (pairs.weights * (expit(odds) - pairs.labels)) @ design
        return value + _PENALTY * shift @ shift / 2, slope + _PENALTY * shift

    def curvature(coef: NDArray[np.float64]) -> Any:
        chances = expit(design @ coef)
        rooted = design * np.sqrt(pairs.weights * chances * (1 - chances))[:, None]
        return rooted.T @ rooted + _PENALTY * np.eye(len(coef))

    with one_blas_thread():
        found = minimize(loss, start, jac=True, hess=curvature, method="trust-exact", tol=1e-2)
    return np.asarray(found.x, np.float32)


def stack(coef: Floats, scores: Sequence[Floats], priors: Floats) -> Floats:
    """The joint probabilities, from each member's `scores` and the terms' `priors`."""
    return np.asarray(expit(sum(map(np.multiply, coef, _features(scores, priors)))))


def _features(scores: Sequence[Floats], priors: Floats) -> Iterator[Floats]:
    """1, the prior log-odds, and how far each member moves the log-odds and the probability.

    A member's score of 0 says only that it saw no example nearby, so it is raised to a
    fifth of the prior.
    """
    prior_odds = _log_odds(priors)
    yield from (np.ones_like(priors), prior_odds)
    for own in scores:
        yield _log_odds(np.clip(own, priors / 5, 0.999)) - prior_odds
        yield 4 * (own - priors)


def _log_odds(chances: Floats) -> Floats:
    return np.asarray(np.log(chances / (1 - chances)))
