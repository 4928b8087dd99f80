"""Newton's method for small logistic regressions with normal priors, and Platt scaling."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hierfast.core.batches import row_slices
from hierfast.core.containers import Doubles, Positions

_BLOCK_CELLS = 1 << 22  # bounds the temporary copy of a large design
_SHORTEST_STEP = 0.5**39
_MIN_SLOPE = 0.01


class LogisticFit(NamedTuple):
    """The coefficients of each problem, and its Newton steps: `max_iter` if it ran out."""

    coef: Doubles
    n_steps: Positions


def fit_logistic_map(
    design: Any,
    targets: ArrayLike,
    centre: ArrayLike,
    penalty: ArrayLike,
    weights: ArrayLike = 1,
    *,
    start: ArrayLike | None = None,
    tol: float = 1e-6,
    max_iter: int = 50,
) -> LogisticFit:
    """Minimise ``sum(weights * log_loss) + sum(penalty * (coef - centre) ** 2) / 2``.

    `design` has the shape (n_problems, n_features, n_examples), or is one problem's dense or
    CSC ``X.T``. An intercept is a feature that is 1 everywhere. The coefficients found have
    that shape without its last axis. The other arrays are broadcast to it: `targets` (labels
    or probabilities) and `weights` over the examples, and the rest over the features.

    `centre` and `penalty` are the mean and the precision of each coefficient's prior, and
    `start` is by default `centre`. A step is halved until it lowers the objective. Each problem
    stops by itself, once a step promises to gain less than the fraction `tol` of its objective,
    so its result does not depend on the others.

    Examples
    --------
    One slope with scikit-learn's default penalty, and a free intercept:

    >>> design = np.array([[-2.0, -1, 1, 2], [1, 1, 1, 1]])
    >>> fit_logistic_map(design, [0, 1, 1, 1], 0, [1, 0]).coef.round(2)
    array([0.79, 1.48])
    """
    n_problems = len(design) if design.ndim == 3 else 1
    per_example, per_feature = (n_problems, design.shape[-1]), (n_problems, design.shape[-2])
    problems = _Problems(
        design,
        *(np.broadcast_to(np.asarray(it, float), per_example) for it in (targets, weights)),
        *(np.broadcast_to(np.asarray(it, float), per_feature) for it in (centre, penalty)),
    )
    coef = np.full(per_feature, centre if start is None else start, float)
    # The first pass takes a step of 0, which only evaluates the start.
    steps, n_steps = np.zeros_like(coef), np.full(n_problems, -1)
    losses, gains, lengths = np.full(n_problems, np.inf), np.zeros(n_problems), np.ones(n_problems)
    active = np.arange(n_problems)
    while len(active):
        trial = coef[active] - lengths[active, None] * steps[active]
        loss, probabilities = problems.evaluate(trial)
        lower = loss < losses[active]
        lengths[active] = np.where(lower, 1, lengths[active] / 2)
        if len(moved := active[lower]):
            gradient, hessian = problems.derivatives(trial, probabilities, loss)
            steps[moved] = np.linalg.solve(hessian[lower], gradient[lower, :, None])[..., 0]
            gains[moved] = np.vecdot(steps[moved], gradient[lower])
            coef[moved], losses[moved] = trial[lower], loss[lower]
            n_steps[moved] += 1
        unfinished = (gains > tol * losses) & (n_steps < max_iter) & (lengths >= _SHORTEST_STEP)
        going = unfinished[active]
        if 0 < going.sum() < len(active):
            problems = _Problems(*(part[going] for part in problems))
        active = active[going]
    return LogisticFit(coef.reshape(design.shape[:-1]), n_steps.reshape(design.shape[:-2]))


def fit_sigmoids(responses: ArrayLike, labels: ArrayLike, weights: ArrayLike = 1) -> Doubles:
    """Find the lines for which ``sigmoid(slope * responses + offset)`` fits the labels best.

    This is Platt (1999), with his softened labels. A rare term has too few positives to fix
    the slope, so on standardised responses the slope has a normal prior with mean 1 and
    variance 1. It stays positive, which keeps the ranking.

    `responses` is a vector, or has a row for each problem. NaN or a weight of 0 leaves an example
    out. Returns the slopes and the offsets as two rows, with NaN for a problem without examples.
    """
    x = np.atleast_2d(np.asarray(responses, float))
    used = np.isfinite(x) & (np.asarray(weights) > 0)
    n_used = used.sum(axis=1, keepdims=True)

    def mean(values: ArrayLike) -> Doubles:
        total = np.where(used, values, 0).sum(axis=1, keepdims=True)
        return np.asarray(total / np.maximum(n_used, 1))

    n_true = (used & np.asarray(labels, bool)).sum(axis=1, keepdims=True)
    targets = np.where(labels, (n_true + 1) / (n_true + 2), 1 / (n_used - n_true + 2))
    weights = used * np.asarray(weights, float) / np.where(n_used, mean(weights), 1)
    centre = mean(x)
    varies = x.max(axis=1, where=used, initial=-np.inf) > x.min(axis=1, where=used, initial=np.inf)
    scale = np.where(varies[:, None], np.sqrt(mean((x - centre) ** 2)), 1)
    design = np.stack([np.where(used, (x - centre) / scale, 0), used], axis=1)

    coef = fit_logistic_map(design, targets, [1, 0], [1, 0], weights, tol=1e-10).coef
    if (flat := coef[:, 0] < _MIN_SLOPE).any():  # a very strong prior holds these at the bound
        coef[flat] = fit_logistic_map(
            design[flat], targets[flat], [_MIN_SLOPE, 0], [1e15, 0], weights[flat], tol=1e-10
        ).coef
    slopes = np.where(n_used, coef[:, :1] / scale, np.nan)
    return np.array([slopes, coef[:, 1:] - slopes * centre]).reshape(2, *np.shape(responses)[:-1])


class _Problems(NamedTuple):
    """The arguments of `fit_logistic_map`, with a row for each unfinished problem."""

    design: Any
    targets: Any
    weights: Any
    centre: Any
    penalty: Any

    def evaluate(self, coef: Doubles) -> tuple[Doubles, Doubles]:
        """Return each problem's objective, and the predicted probabilities."""
        rows = coef[:, None] if self.design.ndim == 3 else coef
        parts = [rows @ block for _, block in self._blocks()]
        log_odds = (np.concatenate(parts, -1) if parts[1:] else parts[0]).reshape(len(coef), -1)
        # The odds of the less likely class cannot overflow, and serve both results.
        odds, predicted = np.exp(-np.abs(log_odds)), (log_odds > 0).astype(float)
        loss = np.vecdot(self.penalty, (coef - self.centre) ** 2) / 2
        loss += np.vecdot(self.weights, (predicted - self.targets) * log_odds + np.log1p(odds))
        np.maximum(predicted, odds, out=predicted)
        return loss, np.divide(predicted, np.add(odds, 1, out=odds), out=predicted)

    def derivatives(self, coef: Doubles, p: Doubles, loss: Doubles) -> tuple[Doubles, Doubles]:
        """Return each problem's gradient and Hessian, given what `evaluate` found at `coef`."""
        residuals, variances = (p - self.targets) * self.weights, (1 - p) * p * self.weights
        gradient = self.penalty * (coef - self.centre)
        ridge = self.penalty + 1e-12 * loss[:, None] + 1e-300  # keeps the Hessian invertible
        hessian = ridge[:, None] * np.eye(coef.shape[1])
        for examples, block in self._blocks():
            if block.ndim == 3:
                gradient += np.vecdot(block, residuals[:, None, examples])
                weighted = block * variances[:, None, examples]
                if block.shape[1] == 2:  # dot products are three times as fast for so few features
                    hessian += np.vecdot(weighted[:, None], block[:, :, None])
                else:
                    hessian += weighted @ block.mT
            else:
                gradient += block @ residuals[0, examples]
                hessian[0] += (block * variances[:, examples]) @ block.T
        return gradient, hessian

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        """Yield slices of the examples, each with its part of the design."""
        n_features, n_examples = self.design.shape[-2:]
        if n_features * n_examples <= _BLOCK_CELLS:
            yield slice(None), self.design
            return
        for part in row_slices(n_examples, step=_BLOCK_CELLS // n_features):
            yield part, self.design[:, :, part] if self.design.ndim == 3 else self.design[:, part]
