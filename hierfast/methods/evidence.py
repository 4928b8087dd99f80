"""What a score says about its term: log-likelihood ratios, fitted on the scores' logits.

Rare terms have few positives or none, so each term's fit is shrunk towards all terms'.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast.methods.dense import Matrix
from hierfast.methods.held_out import BLOCK_SCORES, Flags, HeldOut

Floats = NDArray[np.float64]

_CLIP = 1e-7
_FAR = 17.0  # beyond every clipped logit
_GAP_PRIOR, _SPREAD_PRIOR = 1, 4  # the pooled value counts as so many proteins
_LEAST_VARIANCE = 1e-8
_SLOPE_PRIOR, _LEVEL_PRIOR = 4, 1  # precisions round the pooled logistic fit
_NEWTON_STEPS, _NEWTON_TOLERANCE = 100, 1e-2


class Curves(NamedTuple):
    """For each term, a parabola from `low` to `high` that goes on in straight lines.

    Inside, it is ``level + slope * u + bend * u ** 2`` with ``u = logit - centre``.
    No curve falls anywhere: where a fit would, it is level, so that a lower score is
    never stronger evidence. The kernel cuts the values off at -16 and 16.
    """

    low: ArrayLike = -_FAR
    high: ArrayLike = _FAR
    centre: ArrayLike = 0
    level: ArrayLike = 0
    slope: ArrayLike = 0
    bend: ArrayLike = 0
    slope_below: ArrayLike = 0
    slope_above: ArrayLike = 0

    def rows(self) -> Floats:
        return np.column_stack(np.broadcast_arrays(*self)).astype(np.float64)


class _Moments(NamedTuple):
    """Each has a row for the negatives and one for the positives, and a column for a term."""

    means: Floats
    shrunk_means: Floats
    shrunk_variances: Floats
    pooled_variances: Floats


def gaussian(held: HeldOut) -> Curves:
    """A normal density for each class."""
    _, (centre, positive), (variance, positive_variance), _ = _moments(held)
    gap = positive - centre
    slope = gap / positive_variance
    bend = (1 / variance - 1 / positive_variance) / 2
    vertex = centre - np.divide(slope, 2 * bend, out=np.zeros_like(bend), where=bend != 0)
    return Curves(
        low=np.where(bend > 0, vertex, -_FAR).clip(-_FAR, _FAR),
        high=np.where(bend < 0, vertex, _FAR).clip(-_FAR, _FAR),
        centre=centre,
        level=(np.log(variance / positive_variance) - gap * slope) / 2,
        slope=slope,
        bend=bend,
    )


def laplace(held: HeldOut) -> Curves:
    """For each class, ``exp(-distance to the mode / that side's scale) / (left + right)``."""
    moments = _moments(held)
    padding = _SPREAD_PRIOR * np.sqrt(moments.pooled_variances[:, 0] / 2) / 2
    modes, left, right = _by_class(held, lambda x, member, k: _fit_laplace(x, member, padding[k]))
    low, high = np.maximum.accumulate(modes + moments.shrunk_means - moments.means)
    widths = left + right
    return Curves(
        low=low,
        high=high,
        centre=low,
        level=np.log(widths[0] / widths[1]) - (high - low) / left[1],
        slope=1 / right[0] + 1 / left[1],
        slope_below=np.maximum(1 / left[1] - 1 / left[0], 0),
        slope_above=np.maximum(1 / right[0] - 1 / right[1], 0),
    )


def logistic(held: HeldOut) -> Curves:
    """The log-odds of a logistic regression on the logit, less those of the term's frequency."""
    every = len(held) * len(held.terms) // BLOCK_SCORES + 1
    sample = held.map_blocks(lambda *block: [_scattered(part, every) for part in block])
    pooled = (np.concatenate(parts)[None] for parts in zip(*sample, strict=True))
    centre, level, slope = _fit_logistic(1, 0, *pooled)[:3, 0]
    fits = held.map_blocks(partial(_fit_logistic, slope, level - slope * centre))
    centres, levels, slopes, priors = np.hstack(fits)
    return Curves(centre=centres, level=levels - priors, slope=np.maximum(slopes, 0))


def _logit(scores: Matrix) -> Floats:
    p = scores.astype(np.float64)
    return np.log(np.maximum(p, _CLIP) / np.maximum(1 - p, _CLIP))


def _scattered(block: Matrix, every: int) -> Matrix:
    """One cell in `every`, by the golden ratio: a stride could keep meeting the same proteins."""
    fractions = np.arange(-(-block.size // every)) * (5**0.5 - 1) / 2 % 1
    return block.ravel() if every == 1 else block.ravel()[(fractions * block.size).astype(np.intp)]


def _by_class(held: HeldOut, fit: Callable[[Matrix, Flags, int], list[Floats]]) -> Floats:
    """Statistic x class x term, from ``fit(logits, members, class)``."""

    def both(scores: Matrix, positive: Flags, negative: Flags) -> Floats:
        x = _logit(scores)
        return np.stack([fit(x, negative, 0), fit(x, positive, 1)], axis=1)

    return np.concatenate(held.map_blocks(both), axis=2)


def _moments(held: HeldOut) -> _Moments:
    def describe(x: Matrix, member: Flags, _: int) -> list[Floats]:
        count = member.sum(axis=1)
        mean = np.einsum("tp,tp->t", x, member) / np.maximum(count, 1)
        offsets = (x - mean[:, None]) * member
        return [count, mean, np.einsum("tp,tp->t", offsets, offsets)]

    counts, means, squares = _by_class(held, describe)
    shares, freedom = counts / counts.sum(axis=0), np.maximum(counts - 1, 0)
    weights, gaps = counts[0] * shares[1], means[1] - means[0]
    pooled_gap = (weights * gaps).sum() / (weights.sum() + _GAP_PRIOR)
    gaps = np.maximum((weights * gaps + _GAP_PRIOR * pooled_gap) / (weights + _GAP_PRIOR), 0)
    shrunk_means = (shares * means).sum(axis=0) + gaps * [-shares[1], shares[0]]

    def shrunk(squares: Floats, freedom: Floats, pooled: Floats) -> Floats:
        return (squares + _SPREAD_PRIOR * pooled) / (freedom + _SPREAD_PRIOR) + _LEAST_VARIANCE

    overall = squares.sum() / max(freedom.sum(), 1)
    pooled = shrunk(squares.sum(axis=1), freedom.sum(axis=1), overall)[:, None]
    return _Moments(means, shrunk_means, shrunk(squares, freedom, pooled), pooled)


def _fit_laplace(x: Matrix, member: Flags, padding: float) -> list[Floats]:
    """The likeliest mode and scales, with `padding` added to each side's summed distances.

    The mode is the value with the least ``sqrt(below) + sqrt(above)`` of those sums.
    """
    counts = member.sum(axis=1, keepdims=True)
    ranks = np.arange(1, max(counts.max(), 1) + 1)
    values = np.sort(np.where(member, x, np.inf))[:, : len(ranks)]
    values[ranks > counts] = 0
    sums = values.cumsum(axis=1)
    below = np.sqrt(np.abs(values * ranks - sums) + padding)
    above = np.sqrt(np.abs(sums[:, -1:] - sums - values * (counts - ranks)) + padding)
    best = np.arange(len(x)), np.where(ranks > counts, np.inf, below + above).argmin(axis=1)
    unit = (below[best] + above[best]) / (counts[:, 0] + _SPREAD_PRIOR)
    return [values[best], below[best] * unit, above[best] * unit]


def _fit_logistic(
    usual_slope: float, usual_intercept: float, scores: Matrix, positive: Flags, negative: Flags
) -> Floats:
    """Rows of centre, level, slope and prior log-odds, with normal priors round the usual line."""
    x, counted = _logit(scores), positive | negative
    n_positive, n_negative = positive.sum(axis=1), negative.sum(axis=1)
    centre = np.einsum("tp,tp->t", x, counted) / np.maximum(n_positive + n_negative, 1)
    usual_level = usual_intercept + usual_slope * centre
    level, slope = usual_level.copy(), np.full(len(x), float(usual_slope))
    u = (x - centre[:, None]) * counted
    positive_sum, reach = np.einsum("tp,tp->t", u, positive), np.abs(u).max(axis=1)
    todo = np.arange(len(x))
    for _ in range(_NEWTON_STEPS):
        p = counted / (1 + np.exp(np.minimum(-level[todo, None] - slope[todo, None] * u, 700)))
        weights = p * (1 - p)
        weighted = weights * u
        g0 = p.sum(axis=1) + (_LEVEL_PRIOR * (level - usual_level) - n_positive)[todo]
        g1 = (
            np.einsum("tp,tp->t", p, u)
            + (_SLOPE_PRIOR * (slope - usual_slope) - positive_sum)[todo]
        )
        h00, h01 = weights.sum(axis=1) + _LEVEL_PRIOR, weighted.sum(axis=1)
        h11 = np.einsum("tp,tp->t", weighted, u) + _SLOPE_PRIOR
        steps = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / (h00 * h11 - h01**2)
        # Shortened so, Newton's step is sure to lower a logistic loss.
        change = np.abs(steps[0]) + np.abs(steps[1]) * reach[todo] + 1e-300
        steps *= np.log1p(change) / change
        level[todo] -= steps[0]
        slope[todo] -= steps[1]
        going = change > _NEWTON_TOLERANCE
        if not going.any():
            break
        todo, u, counted = todo[going], u[going], counted[going]
    return np.array([centre, level, slope, np.log((n_positive + 1) / (n_negative + 1))])
