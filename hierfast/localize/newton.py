"""Logistic regression to full precision, by Newton steps.

`learn.logistic` works in single precision, which suits thousands of terms. With a weak penalty
it stops a tenth off in the log-odds, and leave-one-out could not be told to equal refitting.
"""

import logging

import numpy as np

from hierfast.localize.distinct import Distinct
from hierfast.localize.rules import Doubles
from hierfast.metrics.measures import ratio

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-5  # on the last step of the log-odds
_MOST_STEPS = 500


def fit_by_newton(data: Distinct, rho: float) -> tuple[Doubles, Doubles]:
    """For each location, the w and b that minimise ``sum(log_loss) + rho * w @ w / 2``."""
    X, counts = data.vectors, data.positives + data.negatives
    coef = np.zeros((len(data.positives), X.shape[1]))
    intercept = np.log(data.positives.sum(axis=1) / data.negatives.sum(axis=1))
    unsolved = np.arange(len(coef))
    for _ in range(_MOST_STEPS):
        p = sigmoid(coef[unsolved] @ X.T + intercept[unsolved, None])
        residuals = counts[unsolved] * p - data.positives[unsolved]
        weights = np.maximum(counts[unsolved] * p * (1 - p), 1e-12)
        # About the weighted mean of the vectors, the intercept's step is apart from the rest.
        total, excess = weights.sum(axis=1), residuals.sum(axis=1)
        centred = residuals - weights * (excess / total)[:, None]
        step = _solve(data, weights, rho, -(centred @ X + rho * coef[unsolved]))
        change = step @ X.T
        shift = -(excess + (weights * change).sum(axis=1)) / total
        change += shift[:, None]
        length = damped(np.ones(len(unsolved)), change)
        coef[unsolved] += length[:, None] * step
        intercept[unsolved] += length * shift
        if not len(unsolved := unsolved[np.abs(change).max(axis=1) > _TOLERANCE]):
            return coef, intercept
    logger.warning("Logistic regression did not converge. Scale the features or raise rho.")
    return coef, intercept


def _solve(data: Distinct, weights: Doubles, rho: float, wanted: Doubles) -> Doubles:
    """Each location's Newton step, by conjugate gradients, to a twentieth of its residual."""
    X, shares = data.vectors, weights / weights.sum(axis=1, keepdims=True)
    step, direction, size = np.zeros_like(wanted), wanted.copy(), np.square(wanted).sum(axis=1)
    enough = size / 400
    for _ in range(_MOST_STEPS):
        if (size <= enough).all():
            break
        change = direction @ X.T
        change -= (shares * change).sum(axis=1, keepdims=True)
        bent = (weights * change) @ X + rho * direction
        length = ratio(size, (direction * bent).sum(axis=1))[:, None]
        step += length * direction
        wanted = wanted - length * bent
        size, before = np.square(wanted).sum(axis=1), size
        direction = wanted + ratio(size, before)[:, None] * direction
    return step


def damped(length: Doubles, change: Doubles) -> Doubles:
    """Shorten Newton steps, each `length` times a `change` of log-odds, so that none overshoots.

    The loss's curvature grows by at most the exponential of the change.
    """
    reach = np.abs(change).max(axis=1)
    return np.asarray(np.sign(length) * ratio(np.log1p(np.abs(length) * reach), reach))


def sigmoid(log_odds: Doubles) -> Doubles:
    """SciPy's `expit` is not vectorised, and would take most of the time."""
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-700))))
