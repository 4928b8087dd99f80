"""One logistic model, shared by all terms, that joins the scores of several learners."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from hierfast.labelled import Places
from hierfast.learn.base import Floats
from hierfast.learn.groups import totals
from hierfast.learn.newton import fit_shrunk
from hierfast.learn.sparse_rows import values_at
from hierfast.learn.tasks import one_blas_thread

_MOST_PAIRS = 1 << 19
_FEWEST_POSITIVES = 20  # below this, leaving one out turns the scores against the labels
_PSEUDOCOUNT = 0.3
_PENALTY = 3.0


class Pairs:
    """A weighted sample of the (protein, term) pairs of `Y`, for the stacker to learn from.

    `counts` is how many of the `n_trained` proteins that the members learned from have each
    term. With `inside`, those of `Y` are among them, and each of their `groups` is taken out
    of its own priors.
    """

    def __init__(
        self, Y: Any, groups: Places, counts: Any, n_trained: int, inside: bool, random: Any
    ) -> None:
        # Common terms decide the ranking, so their negatives are drawn more often.
        chances = np.sqrt(counts + 1.0)
        chances = np.minimum(chances * _MOST_PAIRS / (chances.sum() * Y.shape[0]), 1)
        if np.prod(Y.shape) <= _MOST_PAIRS:
            chances[:] = 1
        labels = Y.toarray()
        rows, terms = np.nonzero(labels | (random.random(Y.shape, np.float32) < chances))
        by_group = totals(Y, groups)
        others = counts[terms] - inside * values_at(by_group, groups[rows], terms)
        if inside:  # a term's only group has no counterpart among the negatives
            rows, terms, others = (values[others > 0] for values in (rows, terms, others))
        self.places, self.labels = (rows, terms), labels[rows, terms]
        self.weights = np.where(self.labels, 1, 1 / chances[terms])
        self.priors = priors(others, n_trained - inside * np.bincount(groups)[groups[rows]])
        # A group counts once for a term, however many of its proteins have it.
        self.n_positives = len(np.unique((groups[rows] * Y.shape[1] + terms)[self.labels]))


def priors(counts: Any, n_proteins: Any) -> Floats:
    """The share of proteins with each term, kept away from 0 and 1."""
    return np.asarray((counts + _PSEUDOCOUNT) / (n_proteins + 2 * _PSEUDOCOUNT), np.float32)


def fit_stacker(pairs: Pairs, scores: Sequence[Floats]) -> Floats:
    """The coefficients for `stack`, from each member's held-out `scores` of the `pairs`.

    They are shrunk towards the mean of the members' log-odds.
    """
    start = np.r_[0, 1, np.tile([1 / len(scores), 0], len(scores))]
    if pairs.n_positives < _FEWEST_POSITIVES:
        return np.asarray(start, np.float32)
    design = np.stack(list(_features(scores, pairs.priors)), dtype=float)
    with one_blas_thread():
        (coef,) = fit_shrunk(design[None], pairs.labels, start, _PENALTY, pairs.weights)
    return np.asarray(coef, np.float32)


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
