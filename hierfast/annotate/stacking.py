"""Joins what the sources say about a protein and a term into one score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array, vstack
from scipy.special import expit, logit

from hierfast.annotate.validation import is_sole_root
from hierfast.core.containers import Floats
from hierfast.core.ranking import (
    filter_pairs,
    first_values,
    fractions_of_max,
    row_fractions,
    row_indices,
    top_k_per_row,
    values_at,
    with_values,
)
from hierfast.core.sweep import Sweep
from hierfast.methods import Isotonic
from hierfast.metrics.measures import ratio
from hierfast.ontology import Ontology

N_NEIGHBOURS = 25
LEAST_SCORE = 0.02
"""A term that no source scores this high is not considered."""

_SHARPNESS = 8

Places = NDArray[np.integer]

_N_HIDDEN = 16
_MAX_STEPS = 150

BATCH_PROTEINS = 1024
LEAST_WRITTEN = 0.01


@dataclass(frozen=True)
class Finding:
    """CSR arrays with a row for each protein. A source gives the same ones every time.

    Attributes
    ----------
    similarity
        To the nearest reference proteins.
    identity
        The sequence identity with those, or zeros where it is not known.
    probabilities
        Of the terms.
    """

    similarity: Any = None
    identity: Any = None
    probabilities: Any = None

    @classmethod
    def stacked(cls, findings: Sequence[Finding]) -> Finding:
        """One source's `findings`, each below the one before."""
        parts = zip(*(vars(finding).values() for finding in findings), strict=True)
        return cls(*(None if rows[0] is None else vstack(rows, "csr") for rows in parts))

    def __getitem__(self, rows: slice | Places) -> Finding:
        return Finding(*(part if part is None else part[rows] for part in vars(self).values()))

    @property
    def is_present(self) -> NDArray[np.bool_]:
        """Whether the source has anything on each protein."""
        parts = [part for part in (self.similarity, self.probabilities) if part is not None]
        return np.asarray(np.any([np.diff(part.indptr) for part in parts], axis=0))

    def only(self, kept: NDArray[np.bool_]) -> Finding:
        """As if the source had nothing on the proteins that are not `kept`."""
        parts = vars(self).values()
        return Finding(*(m if m is None else filter_pairs(m, kept[row_indices(m)]) for m in parts))


@dataclass(frozen=True)
class Reference:
    """The labels in one aspect, as a query may see them.

    A query that is a reference protein itself must not see the `groups` that it is in.
    """

    labels: Any
    groups: Places | None = None

    @cached_property
    def is_annotated(self) -> NDArray[np.bool_]:
        return np.asarray(np.diff(self.labels.indptr) > 0)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.labels.indices, minlength=self.labels.shape[1])

    @cached_property
    def _group_counts(self) -> Any:
        rows = np.arange(self.labels.shape[0])
        members = csr_array((np.ones(len(rows)), (np.asarray(self.groups), rows)))
        return (members @ self.labels).sorted_indices()

    def neighbours(self, similarity: Any, selves: Places | None) -> Any:
        """The annotated ones among each query's nearest, from the nearest down."""
        if self.groups is not None and selves is not None:
            own_groups = self.groups[selves][row_indices(similarity)]
            similarity = filter_pairs(similarity, self.groups[similarity.indices] != own_groups)
        nearest = top_k_per_row(similarity, N_NEIGHBOURS)
        return filter_pairs(nearest, self.is_annotated[nearest.indices])

    def frequencies(self, terms: Places, selves: Places | None) -> NDArray[np.float64]:
        """The smoothed frequency of each of `terms` outside the group of each of `selves`."""
        counts, total = self.counts[terms], self.is_annotated.sum()
        if self.groups is not None and selves is not None:
            own_groups = self.groups[selves]
            counts = counts - values_at(self._group_counts, own_groups, terms)
            total = total - np.bincount(self.groups, self.is_annotated)[own_groups]
        return np.asarray((counts + 0.5) / (total + 1))


class Candidates(NamedTuple):
    """The (row, term) pairs that some source suggests, by row and then by term."""

    rows: Places
    terms: Places
    inputs: Floats
    """Of shape (n_pairs, n_inputs). The first is the log-odds of the sources' mean score."""
    support: Floats
    """Of shape (n_sources, n_pairs): each source's own score."""


def candidates(
    findings: Sequence[Finding], reference: Reference, selves: Places | None = None
) -> Candidates:
    """The stacker's inputs. `selves` are the queries' rows in the reference, if they have any."""
    opinions = [_opinion(finding, reference, selves) for finding in findings]
    suggested = reduce(add, (m >= LEAST_SCORE for opinion in opinions for m in opinion.scores))
    suggested.sort_indices()
    rows, terms = row_indices(suggested), suggested.indices.astype(np.intp)
    columns: list[Any] = []
    support, n_present = [], np.zeros(suggested.shape[0])
    for opinion in opinions:
        scores = [values_at(matrix, rows, terms) for matrix in opinion.scores]
        support.append(np.mean(scores, axis=0))
        n_present += opinion.context[0]
        columns += [*scores, *map(np.sqrt, scores)]
        columns += [values_at(matrix, rows, terms) ** (1 / _SHARPNESS) for matrix in opinion.peaks]
        columns += [values[rows] for values in opinion.context]
    mean = np.clip(np.sum(support, axis=0) / n_present[rows], 0.01, 0.99)
    prior = logit(reference.frequencies(terms, None if selves is None else selves[rows]))
    inputs = np.array([logit(mean), prior, *columns], np.float32).T
    return Candidates(rows, terms, inputs, np.array(support, np.float32))


class _Opinion(NamedTuple):
    scores: list[Any]
    peaks: list[Any]
    """Sums of high powers, whose roots are close to a maximum over the neighbours."""
    context: list[NDArray[Any]]
    """Values for each protein. The first is whether the source has anything on it."""


def _opinion(finding: Finding, reference: Reference, selves: Places | None) -> _Opinion:
    scores, peaks, context, labels = [], [], [], reference.labels
    if finding.similarity is not None:
        weights = reference.neighbours(finding.similarity, selves)
        sharp = with_values(weights, fractions_of_max(weights).data ** _SHARPNESS)
        scores += [row_fractions(weights) @ labels, row_fractions(sharp) @ labels]
        context += [np.log1p(np.diff(weights.indptr)), np.log1p(first_values(weights))]
        # How many terms the neighbours have, and how far they agree on them.
        sizes = scores[1].sum(axis=1)
        context += [np.log1p(sizes), (scores[1] ** 2).sum(axis=1) / np.maximum(sizes, 1)]
        context.append(np.log1p(np.bincount(row_indices(sharp), sharp.data, sharp.shape[0])))
        if finding.identity is not None:
            identity = identities(finding, weights)
            peaks.append(with_values(weights, identity.data**_SHARPNESS) @ labels)
            context.append(first_values(identity))
    if finding.probabilities is not None:
        in_aspect = reference.counts[finding.probabilities.indices] > 0
        scores.append(filter_pairs(finding.probabilities, in_aspect))
    is_present = np.any([np.diff(matrix.indptr) > 0 for matrix in scores], axis=0)
    return _Opinion(scores, peaks, [is_present, *context])


def identities(finding: Finding, neighbours: Any) -> Any:
    """The identity with each of `neighbours`, in their order."""
    values = values_at(finding.identity, row_indices(neighbours), neighbours.indices)
    return with_values(neighbours, values)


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


def tempered(pairs: Candidates, probabilities: Floats, ontology: Ontology) -> Floats:
    """Each protein's probabilities times the root of their self-weighted mean.

    Where all is vague, even the likeliest terms are better left unsaid.
    """
    telling = probabilities * ~is_sole_root(ontology)[pairs.terms]
    sureness = ratio(np.bincount(pairs.rows, telling**2), np.bincount(pairs.rows, telling))
    return np.asarray(probabilities * np.sqrt(sureness)[pairs.rows], np.float32)


def as_matrix(pairs: Candidates, values: Floats, shape: tuple[int, int]) -> Any:
    indptr = np.searchsorted(pairs.rows, np.arange(shape[0] + 1))
    return csr_array((values, pairs.terms, indptr), shape)


def consistent(scores: Any, ontology: Ontology, n_jobs: int | None) -> Any:
    """The stackers' CSR `scores`, projected, to three decimals and from `LEAST_WRITTEN` up."""
    result = Sweep(scores.astype(np.float32, copy=False), ontology, n_jobs=n_jobs).apply(Isotonic())
    result.data = result.data.round(3)
    return filter_pairs(result, result.data >= np.float32(LEAST_WRITTEN))
