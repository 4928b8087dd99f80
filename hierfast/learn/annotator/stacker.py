"""A small network that turns the sources' scores for a pair into a probability."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from hierfast.learn.annotator.findings import Floats

_N_HIDDEN = 16
_MAX_STEPS = 150


@dataclass(frozen=True)
class Stacker:
    """``sigmoid(x[0] + relu(x @ inner + bias) @ outer)``.

    It learns a correction to the first input, so that with little to learn from, it gives
    the mean of the sources' scores.
    """

    inner: Floats
    bias: Floats
    outer: Floats

    def __call__(self, inputs: Floats) -> Floats:
        hidden = inputs @ self.inner
        hidden += self.bias
        return np.asarray(expit(inputs[:, 0] + np.maximum(hidden, 0, out=hidden) @ self.outer))

    def averaged_with(self, other: Stacker) -> Stacker:
        """The stacker whose log-odds are the mean of both."""
        return Stacker(
            np.hstack([self.inner, other.inner]),
            np.hstack([self.bias, other.bias]),
            np.hstack([self.outer, other.outer]) / np.float32(2),
        )


def fit_stacker(inputs: Floats, truth: NDArray[np.bool_], seed: np.random.Generator) -> Stacker:
    """Minimise the log loss plus an L2 penalty, by L-BFGS on standardised `inputs`."""
    n_pairs, n_inputs = inputs.shape
    centre, scale = np.zeros(n_inputs, np.float32), np.ones(n_inputs, np.float32)
    if n_pairs:
        centre, scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 0.1)
    standard = np.vstack([((inputs - centre) / scale).T, np.ones(n_pairs, np.float32)])
    signs, offset = np.where(truth, np.float32(1), np.float32(-1)), inputs[:, 0].copy()

    penalty = 0.1 * n_pairs**0.5 + 0.1  # it grows, as a family's many pairs tell the same

    def layers(weights: NDArray[Any]) -> tuple[Floats, Floats]:
        units = weights.reshape(_N_HIDDEN, -1).astype(np.float32)
        return units[:, :-1], units[:, -1]

    def objective(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        inner, outer = layers(weights)
        hidden = np.maximum(inner @ standard, 0)
        margins = signs * (offset + outer @ hidden)
        slopes = -signs * expit(-margins)
        gradient = np.column_stack(
            [outer[:, None] * (((hidden > 0) * slopes) @ standard.T), hidden @ slopes]
        )
        losses = np.log1p(np.exp(-np.abs(margins))) + np.maximum(-margins, 0)
        loss = losses.sum(dtype=np.float64) + penalty / 2 * weights @ weights
        return loss, gradient.ravel() + penalty * weights

    start = seed.normal(0, n_inputs**-0.5, _N_HIDDEN * (n_inputs + 2))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": _MAX_STEPS})
    inner, outer = layers(found.x)
    raw = (inner[:, :-1] / scale).T
    return Stacker(raw, inner[:, -1] - centre @ raw, outer)
