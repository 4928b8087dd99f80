"""The small logistic regressions of the stackers, shrunk towards given coefficients."""

from typing import Any

import numpy as np
from scipy.special import expit

from hierfast.core.containers import Doubles

_MAX_STEPS = 50


def fit_shrunk(
    design: Doubles, truth: Any, centre: Doubles, penalty: float, weights: Any = 1
) -> Doubles:
    """Minimise ``sum(weights * log_loss) + penalty * |coef - centre|^2 / 2`` by Newton's method.

    Parameters
    ----------
    design : ndarray of shape (n_problems, n_features, n_examples)
    truth, weights : broadcast to (n_problems, n_examples)
    centre : ndarray of shape (n_features,)

    Returns
    -------
    ndarray of shape (n_problems, n_features)
    """

    def evaluate(coef: Doubles) -> tuple[Doubles, Doubles]:
        odds = (coef[:, None] @ design)[:, 0]
        losses = (weights * (np.logaddexp(0, odds) - truth * odds)).sum(axis=1)
        return odds, losses + penalty * ((coef - centre) ** 2).sum(axis=1) / 2

    coef = np.tile(centre, (len(design), 1))
    odds, losses = evaluate(coef)
    lengths = np.ones(len(design))
    for _ in range(_MAX_STEPS):
        p = expit(odds)
        slopes, bends = weights * (p - truth), weights * p * (1 - p)
        gradient = design @ slopes[..., None] + penalty * (coef - centre)[..., None]
        hessian = (design * bends[:, None]) @ design.mT + penalty * np.eye(len(centre))
        step = np.linalg.solve(hessian, gradient)
        if ((step * gradient).sum(axis=(1, 2)) < 1e-6 * (1 + losses)).all():
            break
        tried = coef - lengths[:, None] * step[..., 0]
        new_odds, new_losses = evaluate(tried)
        kept = new_losses <= losses
        coef[kept], odds[kept], losses[kept] = tried[kept], new_odds[kept], new_losses[kept]
        lengths = np.where(kept, np.minimum(2 * lengths, 1), lengths / 4)
    return coef
