"""The held-out scores that a reconciler learns from, and what a score says about its term.

Rare terms have few positives or none, so each term's fit is shrunk towards all terms'.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from hierfast.core.containers import Doubles, Mask, Matrix, Positions, Scores, as_dense
from hierfast.core.parallel import Result, count_threads, spread
from hierfast.core.sweep import working_dtype
from hierfast.errors import InputError
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, plan_for

BLOCK_SCORES = 1 << 17  # several arrays of this size fit in the caches

_CLIP = 1e-7
_FAR = 17.0  # beyond every clipped logit
_GAP_PRIOR, _SPREAD_PRIOR = 1, 4  # the pooled value counts as so many proteins
_LEAST_VARIANCE = 1e-8
_SLOPE_PRIOR, _LEVEL_PRIOR = 4, 1  # precisions round the pooled logistic fit
_NEWTON_STEPS, _NEWTON_TOLERANCE = 100, 1e-2


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Dense or CSR `scores` and CSR `labels`, both over the columns of `plan`.

    A protein counts only in the aspects for which its row of `annotated` is true.
    """

    scores: Any
    labels: Any
    annotated: Mask
    ontology: Ontology
    plan: Plan
    n_jobs: int | None

    @classmethod
    def checked(
        cls,
        scores: Any,
        Y: Any,
        ontology: Ontology,
        terms: Sequence[str] | None,
        annotated: Mask | None,
        n_jobs: int | None,
    ) -> HeldOut:
        """From the arguments of `Method.fit`."""
        plan = plan_for(ontology, terms)
        scores = scores.tocsr() if hasattr(scores, "tocsr") else np.asarray(scores)
        working_dtype(scores.dtype)  # refuses what is not numbers
        if scores.shape[1:] != (len(plan.columns),) or np.shape(Y) != scores.shape:
            raise InputError(
                f"The scores have shape {scores.shape} and the labels {np.shape(Y)}. Both need "
                f"a row for each protein and a column for each of {len(plan.columns):,} terms."
            )
        rows = tuple(f"in row {row}" for row in range(scores.shape[0]))
        Scores(scores, rows, plan.columns).require_within(0, 1)
        shape = len(rows), len(ontology.aspect_codes[0])
        annotated = np.ones(shape, bool) if annotated is None else np.asarray(annotated, bool)
        if annotated.shape != shape:
            raise InputError(f"annotated has shape {annotated.shape}, and needs {shape}.")
        held = cls(scores, csr_array(Y) > 0, annotated, ontology, plan, n_jobs)
        if not held.labels.nnz or not held.terms:
            raise InputError("No protein has any of the scored terms, so there is nothing to fit.")
        return held

    def __len__(self) -> int:
        return len(self.annotated)

    def take(self, rows: Positions) -> HeldOut:
        """Some of the proteins."""
        parts = {name: getattr(self, name)[rows] for name in ("scores", "labels", "annotated")}
        return replace(self, **parts)

    @cached_property
    def aspects(self) -> NDArray[np.int32]:
        """The aspect code of each slot of the plan."""
        return self.ontology.aspect_codes[1][self.plan.term_indices]

    @cached_property
    def slots(self) -> Positions:
        """Those of the terms that can be learned: some protein counts in their aspect."""
        return np.flatnonzero(self.annotated.sum(axis=0)[self.aspects])

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The ids of `slots`."""
        places = self.plan.term_indices[self.slots]
        return tuple(map(self.ontology.terms.__getitem__, places.tolist()))

    def dense_scores(self) -> Matrix:
        return np.asarray(as_dense(self.scores), working_dtype(self.scores.dtype))

    def map_blocks(self, function: Callable[[Matrix, Mask, Mask], Result]) -> list[Result]:
        """``function(scores, positives, negatives)`` for a few of `terms` at a time, on threads.

        Each argument has a row for a term and a column for a protein.
        """
        scores, labels = map(_by_column, (self.scores, self.labels))

        def work(start: int, stop: int) -> Result:
            slots = self.slots[start:stop]
            counted, held = self.annotated.T[self.aspects[slots]], self.by_slot(labels, slots)
            return function(self.by_slot(scores, slots), counted & held, counted & ~held)

        step = max(1, BLOCK_SCORES // len(self))
        return spread(lambda: work, len(self.slots), step, count_threads(self.n_jobs))

    def by_slot(self, matrix: Any, slots: Positions) -> Matrix:
        """A row for each of the ascending `slots`; columns that name one term act as one."""
        plan = self.plan
        merged = plan.merged[np.isin(plan.merged[:, 0], slots)]
        rows: Matrix = as_dense(
            matrix[:, plan.slot_columns[np.append(slots, merged[:, 1])]]
        ).T.copy()
        np.maximum.at(rows, slots.searchsorted(merged[:, 0]), rows[len(slots) :].copy())
        return rows[: len(slots)]


def _by_column(matrix: Any) -> Any:
    return matrix.tocsc() if hasattr(matrix, "tocsc") else matrix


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

    def rows(self) -> Doubles:
        return np.column_stack(np.broadcast_arrays(*self)).astype(np.float64)


class _Moments(NamedTuple):
    """Each has a row for the negatives and one for the positives, and a column for a term."""

    means: Doubles
    shrunk_means: Doubles
    shrunk_variances: Doubles
    pooled_variances: Doubles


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


def _logit(scores: Matrix) -> Doubles:
    p = scores.astype(np.float64)
    return np.log(np.maximum(p, _CLIP) / np.maximum(1 - p, _CLIP))


def _scattered(block: Matrix, every: int) -> Matrix:
    """One cell in `every`, by the golden ratio: a stride could keep meeting the same proteins."""
    fractions = np.arange(-(-block.size // every)) * (5**0.5 - 1) / 2 % 1
    return block.ravel() if every == 1 else block.ravel()[(fractions * block.size).astype(np.intp)]


def _by_class(held: HeldOut, fit: Callable[[Matrix, Mask, int], list[Doubles]]) -> Doubles:
    """Statistic x class x term, from ``fit(logits, members, class)``."""

    def both(scores: Matrix, positive: Mask, negative: Mask) -> Doubles:
        x = _logit(scores)
        return np.stack([fit(x, negative, 0), fit(x, positive, 1)], axis=1)

    return np.concatenate(held.map_blocks(both), axis=2)


def _moments(held: HeldOut) -> _Moments:
    def describe(x: Matrix, member: Mask, _: int) -> list[Doubles]:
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

    def shrunk(squares: Doubles, freedom: Doubles, pooled: Doubles) -> Doubles:
        return (squares + _SPREAD_PRIOR * pooled) / (freedom + _SPREAD_PRIOR) + _LEAST_VARIANCE

    overall = squares.sum() / max(freedom.sum(), 1)
    pooled = shrunk(squares.sum(axis=1), freedom.sum(axis=1), overall)[:, None]
    return _Moments(means, shrunk_means, shrunk(squares, freedom, pooled), pooled)


def _fit_laplace(x: Matrix, member: Mask, padding: float) -> list[Doubles]:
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
    usual_slope: float, usual_intercept: float, scores: Matrix, positive: Mask, negative: Mask
) -> Doubles:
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
