"""Leave-one-out for logistic regression, by Newton steps that share one Hessian.

A model is kept as its log-odds ``f = K @ a + b`` on the distinct vectors, where K is their Gram
matrix and ``sum(a) = 0``. With the residuals ``r = count * p - positives``, the gradient is
``g = r + rho * a`` and the Newton step is ``-H @ g``. Leaving out one protein changes H but
little, so that of the whole problem preconditions conjugate gradients for all the others, and
a step for a block of them is one matrix product.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from hierfast._kernels.threads import count_threads, spread
from hierfast.localize.distinct import Distinct
from hierfast.localize.newton import damped, fit_by_newton, sigmoid
from hierfast.localize.rules import Doubles, Sets
from hierfast.metrics.measures import ratio

MAX_VECTORS = 8192
"""H then takes 768 MiB."""

_BLOCK = 64
_TOLERANCE = 3e-4  # on the log-odds before the last step
_MOST_STEPS = 50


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
        for _ in range(_MOST_STEPS):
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
            going = longest * np.abs(step).max(axis=1) > _TOLERANCE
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
