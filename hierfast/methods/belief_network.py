"""Fits a Bayesian network: the prior over the labels, and the evidence that each score gives.

The prior is made of leaky OR nodes, in one network or in a small one for each term. The
evidence is a curve from the logit of a score to its log-likelihood ratio. Rare terms have few
positives or none, so each term's curve is shrunk towards that of all terms.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import eye_array
from scipy.sparse.csgraph import connected_components

from hierfast.core.containers import Doubles, Mask, Matrix
from hierfast.core.logistic import fit_logistic_map
from hierfast.errors import InputError
from hierfast.methods.learned import BLOCK_SCORES, TrainingSet
from hierfast.ontology.relation import Indices, Relation

Cover = tuple[Relation, Indices]
"""The terms of each network, and for each term the network that gives its result."""

Neighbourhoods = Callable[[Relation, Sequence[str]], Cover]
"""Chooses the networks, given each term's parents and id."""

MAX_NODES = 20_000_000
NEAREST = 30

_CLIP = 1e-7
_FAR = 17.0  # beyond every clipped logit
_GAP_PRIOR, _SPREAD_PRIOR = 1, 4  # the pooled value counts as this many proteins
_MIN_VARIANCE = 1e-8
_LINE_PRIOR = 1, 4  # the precisions of a logistic fit's level and slope around the pooled fit


@dataclass(frozen=True, eq=False)
class BayesianModel:
    """The prior over the labels of `terms`, and a row of `EvidenceCurves` for each of them."""

    terms: tuple[str, ...]
    prior: LabelPrior
    evidence: Doubles


@dataclass(frozen=True, eq=False)
class LabelPrior:
    """Connected networks side by side, each with its nodes in topological order.

    A node is on if any of its inputs is, and otherwise with the odds of its leak. In an
    upward prior, on means that the term holds and the inputs are its children. A downward
    prior is the mirror image: on means that it does not hold, and the inputs are its parents.

    Attributes
    ----------
    negated : bool
        Whether the prior is a downward one.
    starts : ndarray of shape (n_networks + 1,)
        Each network's first node.
    terms, answers, leaks : ndarray of shape (n_nodes,)
        Each node's term, whether its belief is that term's result, and its leak.
    first_input : ndarray of shape (n_nodes + 1,)
        Edges are numbered by the node that they lead to; this is each node's first.
    outputs : Relation
        The edges that leave each node.
    """

    negated: bool
    starts: Indices
    terms: Indices
    answers: NDArray[np.uint8]
    leaks: NDArray[np.float64]
    first_input: Indices
    outputs: Relation

    @classmethod
    def fit(cls, data: TrainingSet, neighbourhoods: Neighbourhoods, *, negated: bool) -> LabelPrior:
        """Fit the prior of ``data.terms``. Its structure is cached for the next such fit."""

        def lay_out() -> LabelPrior:
            parents = _transitive_reduction(data.plan.parents.among(data.slots))
            return cls._from_cover(parents, neighbourhoods(parents, data.terms), negated)

        network = data.plan.cached((neighbourhoods, negated, data.terms), lay_out)
        return replace(network, leaks=network._count_leaks(data))

    @classmethod
    def _from_cover(cls, parents: Relation, cover: Cover, negated: bool) -> LabelPrior:
        members, own_networks = cover
        networks, terms, n_nodes = members.row_indices, members.indices, len(members.indices)
        keys = networks.astype(np.int64) * len(parents) + terms  # ascending
        above = parents.to_csr()[terms].tocoo()
        wanted = keys[above.row] - terms[above.row] + above.col
        indices = keys.searchsorted(wanted)  # in range, as a parent comes before its child
        inside = keys[indices] == wanted
        sources, targets = indices[inside], above.row[inside]
        starts, answers = members.indptr, own_networks[terms] == networks
        if not negated:  # reverse the nodes, so that children come first
            sources, targets = n_nodes - 1 - targets, n_nodes - 1 - sources
            starts, terms, answers = n_nodes - starts[::-1], terms[::-1].copy(), answers[::-1]
        inputs = Relation.from_pairs(targets, sources, n_nodes)
        edges = np.argsort(inputs.indices, kind="stable").astype(np.int32)
        outputs = Relation(inputs.inverse().indptr, edges)
        return cls(
            negated, starts, terms, answers.astype(np.uint8), np.empty(0), inputs.indptr, outputs
        )

    def _count_leaks(self, data: TrainingSet) -> NDArray[np.float64]:
        """Return each node's odds of being on, among the proteins that have no input on.

        Both counts start at 1. Labels are packed into bits, so one operation serves 64 proteins.
        """
        packed = data.map_blocks(lambda _, *classes: np.packbits(classes, axis=2))
        bits = np.pad(np.concatenate(packed, axis=1), [(0, 0), (0, 0), (0, -len(data) % 64 // 8)])
        words = bits.view(np.uint64).transpose(2, 0, 1)
        sources = np.empty_like(self.outputs.indices)
        sources[self.outputs.indices] = self.terms[self.outputs.row_indices]
        has_input = np.flatnonzero(np.diff(self.first_input))
        counts, forced = np.ones((2, len(self.terms))), np.zeros(len(self.terms), np.uint64)
        for word in words:
            states = np.ascontiguousarray(word[::-1] if self.negated else word)
            forced[has_input] = np.bitwise_or.reduceat(
                states[0].take(sources), self.first_input[has_input]
            )
            counts += np.bitwise_count(states.take(self.terms, axis=1) & ~forced)
        leaks: NDArray[np.float64] = counts[0] / counts[1]
        return leaks


def _transitive_reduction(parents: Relation) -> Relation:
    """Drop the edges that a longer path implies: they add loops and change no probability."""
    up = parents.to_csr()
    direct = (up > up @ parents.transitive().to_csr()).tocoo()
    return Relation.from_pairs(direct.row, direct.col, len(parents))


def components(parents: Relation, ids: Sequence[str]) -> Cover:
    """Make one network for each connected part of the hierarchy."""
    count, own_networks = connected_components(parents.to_csr(), directed=False)
    members = Relation.from_pairs(own_networks, np.arange(len(ids)), len(ids))
    return Relation(members.indptr[: count + 1], members.indices), own_networks


def blankets(parents: Relation, ids: Sequence[str]) -> Cover:
    """Make a network of each term and its Markov blanket: its children, parents and siblings.

    The network's edges point upwards, so a term's siblings are its co-parents there.
    """
    _check_size(int((parents.inverse().counts.astype(np.int64) ** 2).sum()) + 2 * len(ids))
    up = parents.to_csr()
    near = (eye_array(len(ids), dtype=bool) + up + up.T + up @ up.T).tocoo()
    return Relation.from_pairs(near.row, near.col, len(ids)), np.arange(len(ids), dtype=np.int32)


def nearest(parents: Relation, ids: Sequence[str]) -> Cover:
    """Make a network of the first 30 terms of a breadth-first search from each term, ties by id."""
    _check_size(NEAREST * len(ids))
    up = parents.to_csr()
    neighbours = [sorted(row, key=ids.__getitem__)[:NEAREST] for row in (up + up.T).tolil().rows]
    found, sizes = [], []
    for term in range(len(ids)):
        queue = [term]
        for visited in queue:
            queue += [other for other in neighbours[visited] if other not in queue]
            if len(queue) >= NEAREST:
                break
        found += queue[:NEAREST]
        sizes.append(min(len(queue), NEAREST))
    own_networks = np.arange(len(ids), dtype=np.int32)
    return Relation.from_pairs(own_networks.repeat(sizes), found, len(ids)), own_networks


def _check_size(n_nodes: int) -> None:
    if n_nodes > MAX_NODES:
        raise InputError(
            f"A network for each of these terms takes about {n_nodes:,} nodes, and the limit is "
            f"{MAX_NODES:,}. Use fewer terms, or bayes-net, which has one node a term."
        )


class EvidenceCurves(NamedTuple):
    """For each term, a parabola from `low` to `high` that continues in straight lines.

    Inside, it is ``level + slope * u + curvature * u ** 2`` with ``u = logit - centre``.
    Where a fitted curve would fall it is made flat, so that a lower score is never stronger
    evidence. The kernel clips the values to [-16, 16].
    """

    low: ArrayLike = -_FAR
    high: ArrayLike = _FAR
    centre: ArrayLike = 0
    level: ArrayLike = 0
    slope: ArrayLike = 0
    curvature: ArrayLike = 0
    slope_below: ArrayLike = 0
    slope_above: ArrayLike = 0

    def rows(self) -> Doubles:
        """Return the matrix that the kernel reads, with a row for each term."""
        return np.column_stack(np.broadcast_arrays(*self)).astype(np.float64)


def gaussian(data: TrainingSet) -> EvidenceCurves:
    """Fit a normal density to the logits of each class."""
    _, (centre, positive), (variance, positive_variance), _ = _moments(data)
    gap = positive - centre
    slope = gap / positive_variance
    curvature = (1 / variance - 1 / positive_variance) / 2
    vertex = centre - np.divide(
        slope, 2 * curvature, out=np.zeros_like(curvature), where=curvature != 0
    )
    return EvidenceCurves(
        low=np.where(curvature > 0, vertex, -_FAR).clip(-_FAR, _FAR),
        high=np.where(curvature < 0, vertex, _FAR).clip(-_FAR, _FAR),
        centre=centre,
        level=(np.log(variance / positive_variance) - gap * slope) / 2,
        slope=slope,
        curvature=curvature,
    )


def laplace(data: TrainingSet) -> EvidenceCurves:
    """Fit an asymmetric Laplace density to the logits of each class.

    It is ``exp(-distance to the mode / that side's scale) / (left scale + right scale)``.
    """
    means, shrunk_means, _, pooled_variances = _moments(data)
    padding = _SPREAD_PRIOR * np.sqrt(pooled_variances[:, 0] / 2) / 2
    modes, left, right = _by_class(data, lambda x, member, k: _fit_laplace(x, member, padding[k]))
    low, high = np.maximum.accumulate(modes + shrunk_means - means)
    widths = left + right
    return EvidenceCurves(
        low=low,
        high=high,
        centre=low,
        level=np.log(widths[0] / widths[1]) - (high - low) / left[1],
        slope=1 / right[0] + 1 / left[1],
        slope_below=np.maximum(1 / left[1] - 1 / left[0], 0),
        slope_above=np.maximum(1 / right[0] - 1 / right[1], 0),
    )


def logistic(data: TrainingSet) -> EvidenceCurves:
    """Fit a logistic regression on the logit, and subtract the log-odds of the term's frequency."""
    every = len(data) * len(data.terms) // BLOCK_SCORES + 1
    sample = data.map_blocks(partial(_subsample, every))
    pooled = (np.concatenate(parts)[None] for parts in zip(*sample, strict=True))
    centre, level, slope = _fit_logistic(1, 0, *pooled)[:3, 0]
    fits = data.map_blocks(partial(_fit_logistic, slope, level - slope * centre))
    centres, levels, slopes, priors = np.hstack(fits)
    return EvidenceCurves(centre=centres, level=levels - priors, slope=np.maximum(slopes, 0))


def _logit(scores: Matrix) -> Doubles:
    p = scores.astype(np.float64)
    return np.log(np.maximum(p, _CLIP) / np.maximum(1 - p, _CLIP))


def _subsample(every: int, *blocks: Matrix) -> list[Matrix]:
    """Take one cell in `every` by the golden ratio; a fixed stride could repeat one protein."""
    size = blocks[0].size
    fractions = np.arange(-(-size // every)) * (5**0.5 - 1) / 2 % 1
    cells = slice(None) if every == 1 else (fractions * size).astype(np.intp)
    return [block.ravel()[cells] for block in blocks]


def _by_class(data: TrainingSet, fit: Callable[[Matrix, Mask, int], list[Doubles]]) -> Doubles:
    """Collect ``fit(logits, members, class)`` in an array of statistic x class x term."""

    def both(scores: Matrix, positive: Mask, negative: Mask) -> Doubles:
        x = _logit(scores)
        return np.stack([fit(x, negative, 0), fit(x, positive, 1)], axis=1)

    return np.concatenate(data.map_blocks(both), axis=2)


def _moments(data: TrainingSet) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """Return the means, the shrunk means and variances, and the variances pooled over all terms.

    Each has a row for the negatives and one for the positives.
    """

    def describe(x: Matrix, member: Mask, _: int) -> list[Doubles]:
        count = member.sum(axis=1)
        mean = np.einsum("tp,tp->t", x, member) / np.maximum(count, 1)
        offsets = (x - mean[:, None]) * member
        return [count, mean, np.einsum("tp,tp->t", offsets, offsets)]

    counts, means, squares = _by_class(data, describe)
    fractions, degrees = counts / counts.sum(axis=0), np.maximum(counts - 1, 0)
    weights, gaps = counts[0] * fractions[1], means[1] - means[0]
    pooled_gap = (weights * gaps).sum() / (weights.sum() + _GAP_PRIOR)
    gaps = np.maximum((weights * gaps + _GAP_PRIOR * pooled_gap) / (weights + _GAP_PRIOR), 0)
    shrunk_means = (fractions * means).sum(axis=0) + gaps * [-fractions[1], fractions[0]]

    def shrunk(squares: Doubles, degrees: Doubles, pooled: Doubles) -> Doubles:
        return (squares + _SPREAD_PRIOR * pooled) / (degrees + _SPREAD_PRIOR) + _MIN_VARIANCE

    overall = squares.sum() / max(degrees.sum(), 1)
    pooled = shrunk(squares.sum(axis=1), degrees.sum(axis=1), overall)[:, None]
    return means, shrunk_means, shrunk(squares, degrees, pooled), pooled


def _fit_laplace(x: Matrix, member: Mask, padding: float) -> list[Doubles]:
    """Estimate the mode and both scales, with `padding` added to each side's summed distances.

    The mode is the value that minimises ``sqrt(below) + sqrt(above)`` of those sums.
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
    prior_slope: float, prior_intercept: float, scores: Matrix, positive: Mask, negative: Mask
) -> Doubles:
    """Return rows of centre, level, slope and prior log-odds, shrunk towards the given line."""
    x, counted = _logit(scores), positive | negative
    n_positive, n_negative = positive.sum(axis=1), negative.sum(axis=1)
    centre = np.einsum("tp,tp->t", x, counted) / np.maximum(n_positive + n_negative, 1)
    design = np.stack([counted, x - centre[:, None]], axis=1)
    line = np.stack(np.broadcast_arrays(prior_intercept + prior_slope * centre, prior_slope), 1)
    # Starting from a level that predicts about the right number of positives saves steps.
    odds_against = np.exp(np.minimum(-prior_intercept - prior_slope * x, 700))
    expected = (counted / (1 + odds_against)).sum(axis=1)
    start = line + np.log((n_positive + 1) / (expected + 1))[:, None] * [1, 0]
    fit = fit_logistic_map(design, positive, line, _LINE_PRIOR, counted, start=start, tol=1e-8)
    return np.array([centre, *fit.coef.T, np.log((n_positive + 1) / (n_negative + 1))])
