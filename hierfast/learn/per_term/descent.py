"""Minimises the logistic loss of a block of terms, which share each matrix product."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.utils import gen_batches

from hierfast._kernels.logistic import Searches, log_loss
from hierfast.learn.base import Doubles, Floats
from hierfast.learn.per_term.whitening import Whitened

_PATIENCE = 60
_CELLS = 1 << 22


def descend(
    features: Whitened, signed: Floats, penalty: Floats, start: Doubles, tol: float, max_iter: int
) -> tuple[Doubles, NDArray[np.intp]]:
    """L-BFGS for each term, which drops out once it expects to gain under `tol` of its loss.

    A term that is hard, as with outliers and a weak penalty, goes over to Newton's method
    after about as many steps as there are features, which is what that costs.

    Parameters
    ----------
    features : Whitened
    signed : ndarray of shape (n_proteins, n_terms)
        The weight of each example, negated for a negative.
    penalty : ndarray of shape (n_features,)
        The objective gains ``penalty @ model ** 2 / 2``.
    start : ndarray of shape (n_terms, n_features)

    Returns
    -------
    The models, and each term's number of steps, which is ``max_iter + 1`` if it ran out.
    """
    searches, X = Searches(start, penalty), features.values
    active, n_steps = np.arange(len(start)), np.zeros(len(start), np.intp)
    own, spare = signed, np.empty(signed.size, np.float32)
    for _ in range(min(max_iter + 1, _PATIENCE + X.shape[1])):
        first = X @ searches.trials[active].T
        second = spare[: first.size].reshape(first.shape)
        losses = log_loss(first, own, second)
        searches.gradients[active] = (X.T @ first).T
        searches.diagonals[active] = (features.squares.T @ second).T
        done = searches.advance(active, losses) <= tol
        if done.any():
            active, own = active[~done], own.compress(~done, axis=1)
        if not len(active):
            break
        n_steps[active] += 1
    models = searches.models.astype(float)
    # Outliers can hide a flat direction, so there Newton checks each term that it can afford to.
    doubtful = np.flatnonzero(features.has_outliers & (2 * n_steps >= X.shape[1]))
    for term in np.union1d(active, doubtful):
        column, left = signed[:, term].astype(float), max_iter + 1 - n_steps[term]
        n_steps[term] += _newton(X, column, penalty, models[term], tol, left)
    return models, n_steps


def _newton(X: Any, signed: Doubles, penalty: Floats, model: Doubles, tol: float, most: int) -> int:
    """Finish `model` in place by at most `most` Newton steps, and count them."""
    weights, signs = np.abs(signed), np.sign(signed)
    batches = list(gen_batches(len(signed), max(1, _CELLS // len(model))))

    def margins_of(model: Doubles) -> Any:
        return signs * np.concatenate([X[rows] @ model for rows in batches])

    def loss_of(margins: Doubles, model: Doubles) -> Any:
        return weights @ np.logaddexp(0, -margins) + penalty @ model**2 / 2

    for n_steps in range(most):
        margins = margins_of(model)
        loss, wrong = loss_of(margins, model), expit(-margins)
        first, second = -signed * wrong, weights * wrong * (1 - wrong)
        gradient, hessian = penalty * model, np.diag(penalty + 1e-12 * loss)
        for rows in batches:
            gradient += first[rows] @ X[rows]
            hessian += X[rows].T @ (X[rows] * second[rows, None])
        step = np.linalg.solve(hessian, gradient)
        shift = margins_of(step)
        shares = (0.5**k for k in range(40) if step @ gradient > tol * loss)
        share = next(
            (t for t in shares if loss_of(margins - t * shift, model - t * step) < loss), 0
        )
        if not share:
            return n_steps
        model -= share * step
    return most
