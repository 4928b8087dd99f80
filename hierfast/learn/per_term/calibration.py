"""Turns each term's held-out responses into probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from hierfast.learn.base import Doubles
from hierfast.learn.per_term.examples import Examples
from hierfast.learn.tasks import one_blas_thread


def fit_sigmoids(responses: NDArray[np.float32], examples: Examples) -> Doubles:
    """Each term's slope and offset, in two rows. NaN among the `responses` is left out."""
    sigmoids = []
    with one_blas_thread():
        for term, column in enumerate(responses.T):
            labels, weights = examples.natural(term)
            kept = np.isfinite(column) & (weights > 0)
            sigmoids.append(platt(column[kept].astype(float), labels[kept], weights[kept]))
    return np.transpose(sigmoids)


def platt(responses: Doubles, labels: NDArray[np.bool_], weights: Doubles) -> tuple[float, float]:
    """The slope and offset for which ``sigmoid(slope * responses + offset)`` fits best.

    Platt (1999), with his softened labels. A rare term has too few positives to fix the
    slope, so on standardised responses that has a normal prior with mean 1 and variance 1.
    It stays positive, so the ranking is kept. Without responses, the result is NaN.
    """
    if not len(responses):
        return np.nan, np.nan
    n_true, n_false = labels.sum(), (~labels).sum()
    targets = np.where(labels, (n_true + 1) / (n_true + 2), 1 / (n_false + 2))
    weights = weights / weights.mean()
    centre, scale = responses.mean(), responses.std() if np.ptp(responses) else 1.0
    standard = (responses - centre) / scale

    def objective(line: Doubles) -> tuple[float, Any]:
        log_odds, stray = line[0] * standard + line[1], line[0] - 1
        errors = weights * (expit(log_odds) - targets)
        loss = weights @ (np.logaddexp(0, log_odds) - targets * log_odds) + stray**2 / 2
        return loss, np.array([errors @ standard + stray, errors.sum()])

    start = [1, logit(np.average(targets, weights=weights))]
    slope, offset = minimize(objective, start, jac=True, bounds=[(0.01, None), (None, None)]).x
    return slope / scale, offset - slope * centre / scale
