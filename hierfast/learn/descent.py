"""Minimises the logistic loss of a block of terms, which share each matrix product."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_MEMORY = 6
_ARMIJO = 1e-4


def descend(
    X: Any, signed: Floats, penalty: Floats, models: Floats, tol: float, max_iter: int
) -> tuple[Floats, NDArray[np.intp]]:
    """Preconditioned L-BFGS for each term, until its predicted gain is `tol` of its loss.

    Parameters
    ----------
    X : float32 matrix of shape (n_proteins, n_features)
    signed : ndarray of shape (n_proteins, n_terms)
        The weight of each example, negated for a negative.
    penalty : ndarray of shape (n_features,)
        The objective gains ``penalty @ model ** 2 / 2``.
    models : ndarray of shape (n_terms, n_features)
        Where to start.

    Returns
    -------
    The models, and each term's number of steps, which is ``max_iter + 1`` if it ran out.
    """
    squares = (
        (X * X).mean(axis=0)
        if not isinstance(X, np.ndarray)
        else np.einsum("ij,ij->j", X, X) / len(X)
    )

    def evaluate(models: Floats) -> tuple[Any, Any, Any]:
        margins = X @ models.T
        m = margins * -np.sign(signed)
        e = np.exp(np.minimum(m, 60))
        q = e / (1 + e)
        loss = (np.abs(signed) * np.maximum(np.log1p(e), m)).sum(axis=0, dtype=float)
        curvature = (np.abs(signed) * q * (1 - q)).sum(axis=0)
        pull = penalty * models
        gradient = pull - (X.T @ (signed * q)).T
        return loss + np.vecdot(pull, models) / 2, gradient, curvature

    result, n_steps = models.copy(), np.full(len(models), max_iter + 1)
    active, reach = np.arange(len(models)), np.ones(len(models), np.float32)
    history: deque[Any] = deque(maxlen=_MEMORY)
    loss, gradient, curvature = evaluate(models)
    for iteration in range(max_iter + 1):
        diagonal = np.maximum(curvature, 1e-3 * loss, dtype=np.float32)[:, None] * squares + penalty
        step = _direction(gradient, diagonal, history)
        slope = np.vecdot(step, gradient)
        done = (-slope <= tol * loss) | (reach < 1e-10)
        n_steps[active[done]] = np.minimum(n_steps[active[done]], iteration)
        result[active] = models
        if done.all() or iteration == max_iter:
            break
        if done.any():
            keep = ~done
            active, reach, loss, curvature = active[keep], reach[keep], loss[keep], curvature[keep]
            models, gradient, step, slope = models[keep], gradient[keep], step[keep], slope[keep]
            history = deque(((s[keep], y[keep], r[keep]) for s, y, r in history), _MEMORY)
            signed = signed.compress(keep, axis=1)
        step *= reach[:, None]
        new_loss, new_gradient, new_curvature = evaluate(models + step)
        change = new_gradient - gradient
        bend = np.vecdot(step, change)
        history.append((step, change, 1 / np.where(bend > 1e-30, bend, np.inf)))
        good = new_loss <= loss + _ARMIJO * reach * slope
        models = models + step * good[:, None]
        gradient[good], loss[good], curvature[good] = (
            new_gradient[good],
            new_loss[good],
            new_curvature[good],
        )
        reach = np.where(good, np.minimum(1, 4 * reach), reach / 4)
    return result, n_steps


def _direction(gradient: Floats, diagonal: Floats, history: Any) -> Floats:
    """The two-loop recursion, from a Hessian that is `diagonal`. Nocedal (1980)."""
    step, shares = -gradient, []
    for moved, change, inverse in reversed(history):
        shares.append(inverse * np.vecdot(moved, step))
        step -= shares[-1][:, None] * change
    step /= diagonal
    for moved, change, inverse in history:
        step += (shares.pop() - inverse * np.vecdot(change, step))[:, None] * moved
    return step
