"""mPLR-Loc: penalised logistic regression for each location.

`learn.logistic` works in single precision, which suits thousands of terms. With a weak penalty
it stops a tenth off in the log-odds, and leave-one-out could not be told to equal refitting.

A model is kept as its log-odds ``f = K @ a + b`` on the distinct vectors, where K is their Gram
matrix and ``sum(a) = 0``. With the residuals ``r = count * p - positives``, the gradient is
``g = r + rho * a`` and the Newton step is ``-H @ g``. Leaving out one protein changes H but
little, so that of the whole problem preconditions conjugate gradients for all the others, and
a step for a block of them is one matrix product.
"""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit

from hierfast.core.batches import progress
from hierfast.core.checks import require_positive
from hierfast.core.containers import Doubles
from hierfast.core.parallel import count_threads, one_blas_thread, spread
from hierfast.errors import InputError
from hierfast.localize.base import LogOddsLocator, Sets, adaptive_probability
from hierfast.localize.linear import AdaptiveLocator, Distinct
from hierfast.metrics.measures import ratio

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-5  # on the last step of the log-odds
_MOST_STEPS = 500

MAX_VECTORS = 8192
"""H then takes 768 MiB."""

_BLOCK = 64
_LEFT_OUT_TOLERANCE = 3e-4  # on the log-odds before the last step
_LEFT_OUT_STEPS = 50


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


class SharedHessian:
    """One location's problem, near its solution `log_odds`."""

    def __init__(self, data: Distinct, location: int, log_odds: Doubles, rho: float) -> None:
        self.data, self.rho = data, rho
        self.positives = data.positives[location]
        self.counts = self.positives + data.negatives[location]
        p = sigmoid(log_odds)
        self.weights = np.maximum(self.counts * p * (1 - p), 1e-12)
        inverse = self._inverse_hessian()
        self.inverse = inverse.astype(np.float32)  # enough for steps, whose errors are relative
        # One full step gives log-odds together with their multipliers.
        target = self.weights * log_odds - (self.counts * p - self.positives)
        self.log_odds = inverse @ target
        self.pull = target - self.weights * self.log_odds  # rho * a

    def _inverse_hessian(self) -> Doubles:
        """``inv(rho * inv(K) + W)``, a block of W at a time, and then with a free intercept."""
        vectors, n = self.data.vectors, len(self.weights)
        blocks = [slice(start, start + 2 * _BLOCK) for start in range(0, n, 2 * _BLOCK)]
        inverse, transposed = np.empty((n, n)), vectors.T.tocsr() / self.rho
        for block in blocks:
            inverse[block] = (vectors[block] @ transposed).toarray()
        for block in blocks:  # Woodbury's identity, on and above the diagonal
            rows = np.hstack([inverse[: block.start, block].T, inverse[block, block.start :]])
            root = cholesky(rows[:, block] + np.diag(1 / self.weights[block]), lower=True)
            update = solve_triangular(root, rows, lower=True)
            for part in blocks:
                inverse[part, part.start :] -= update[:, part].T @ update[:, part.start :]
        for block in blocks:
            inverse[block, : block.start] = inverse[: block.start, block].T
        shift = 1 - inverse @ self.weights
        for block in blocks:
            inverse[block] += np.outer(shift[block] / (self.weights @ shift), shift)
        return inverse

    def without_each(self, labels: Sets, n_jobs: int | None) -> Doubles:
        """Each protein's log-odds under the model of the others."""
        vectors, is_positive, ways = self.data.removals(labels)

        def solve(start: int, stop: int) -> Doubles:
            return self._without(vectors[start:stop], is_positive[start:stop])

        blocks = spread(lambda: solve, len(vectors), _BLOCK, count_threads(n_jobs))
        return np.concatenate([*blocks, [0]])[ways]

    def _without(self, vectors: NDArray[np.intp], is_positive: Sets) -> Doubles:
        """Solve a problem for each of `vectors`, which has one protein fewer there."""
        result, unsolved = np.empty(len(vectors)), np.arange(len(vectors))
        f, pull = (np.tile(it, (len(vectors), 1)) for it in (self.log_odds, self.pull))
        direction, turn, last_step = np.zeros((3, *f.shape))
        last_gain, longest = np.zeros(len(vectors)), np.ones(len(vectors))
        for _ in range(_LEFT_OUT_STEPS):
            own = np.arange(len(unsolved)), vectors[unsolved]
            p = sigmoid(f)
            expected = self.counts * p
            expected[own] -= p[own]
            gradient = expected - self.positives + pull
            gradient[own] += is_positive[unsolved]
            step = (gradient.astype(np.float32) @ self.inverse).astype(np.float64)
            gain = np.vecdot(gradient, step)
            # Polak and Ribiere's direction for f, and the matching change of rho * a.
            memory = ratio(gain - np.vecdot(gradient, last_step), last_gain).clip(0)[:, None]
            direction = memory * direction - step
            turn = memory * turn + self.weights * step - gradient
            curvature = np.vecdot(direction, expected * (1 - p) * direction + turn)
            length = ratio(-np.vecdot(gradient, direction), curvature)
            longest, length = np.maximum(longest, length), damped(length, direction)
            f += length[:, None] * direction
            pull += length[:, None] * turn
            result[unsolved] = f[own]
            # Where the loss has flattened, H understates the way left by about `longest`.
            going = longest * np.abs(step).max(axis=1) > _LEFT_OUT_TOLERANCE
            if not going.any():
                return result
            unsolved, last_gain, longest = unsolved[going], gain[going], longest[going]
            f, pull, direction, turn, last_step = (
                a[going] for a in (f, pull, direction, turn, step)
            )
        result[unsolved] = self._refitted(vectors[unsolved], is_positive[unsolved])
        return result

    def _refitted(self, vectors: NDArray[np.intp], is_positive: Sets) -> Doubles:
        """Start afresh, for proteins that mattered so much that H is no guide without them."""
        gone = vectors[:, None] == np.arange(len(self.counts))
        positives = self.positives - (gone & is_positive[:, None])
        data = replace(self.data, positives=positives, negatives=self.counts - gone - positives)
        coef, intercept = fit_by_newton(data, self.rho)
        return np.asarray((data.vectors[vectors] * coef).sum(axis=1) + intercept)


class MPLRLoc(AdaptiveLocator, LogOddsLocator):
    """A logistic regression for each location; predicts ``p > 0.5`` or ``p >= theta * top``.

    Each minimises ``sum(log_loss) + rho * w @ w / 2`` with a free intercept, as scikit-learn's
    ``LogisticRegression(C=1 / rho)`` does. Wan and Mak (2015), section 5.5.

    Parameters
    ----------
    rho : float
    theta : float above 0 and up to 1, optional
        By default, the tenth with the best actual accuracy in cross-validation.
    cv : int, "loo" or splitter
        The folds for that.
    n_jobs : int, optional
        Threads for leave-one-out.
    """

    thetas = tuple(tenths / 10 for tenths in range(10, 0, -1))

    def __init__(
        self,
        rho: float = 1.0,
        theta: float | None = None,
        *,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.rho = rho
        self.theta = theta
        self.cv = cv
        self.n_jobs = n_jobs

    def _rule(self, scores: ArrayLike, theta: float) -> Sets:
        return adaptive_probability(expit(np.asarray(scores, np.float64)), theta)

    def _solve(self, X: Any, Y: Sets) -> tuple[Doubles, Doubles]:
        require_positive("rho", self.rho)
        data, coef = Distinct.of(X[:, self.seen_], Y), np.zeros((Y.shape[1], X.shape[1]))
        coef[:, self.seen_], intercept = fit_by_newton(data, self.rho)
        return coef, intercept

    def _solve_without_each(self, X: Any, Y: Sets, verbose: int) -> Doubles:
        data = Distinct.of(X, Y)
        if data.vectors.shape[0] > MAX_VECTORS:
            raise InputError(
                f"Leave-one-out for mPLR-Loc takes up to {MAX_VECTORS:,} distinct vectors, and "
                f"there are {data.vectors.shape[0]:,}. Ask for a number of folds."
            )
        coef, intercept = self._solve(X, Y)
        scores = np.zeros(Y.shape)
        with one_blas_thread():
            for k in progress(range(Y.shape[1]), verbose, "locations"):
                newton = SharedHessian(data, k, data.vectors @ coef[k] + intercept[k], self.rho)
                scores[:, k] = newton.without_each(Y[:, k], self.n_jobs)
        return scores
