"""What a source says about some proteins, and the stacker's inputs that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.special import logit

from hierfast.learn.sparse_rows import (
    firsts,
    owners,
    relative,
    shares,
    strongest,
    values_at,
    with_values,
)
from hierfast.ranking import filter_pairs

N_NEIGHBOURS = 25
LEAST_SCORE = 0.02
"""A term that no source scores this high is not considered."""

_SHARPNESS = 8

Floats = NDArray[np.float32]
Places = NDArray[np.integer]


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
        return Finding(*(m if m is None else filter_pairs(m, kept[owners(m)]) for m in parts))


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
            own_groups = self.groups[selves][owners(similarity)]
            similarity = filter_pairs(similarity, self.groups[similarity.indices] != own_groups)
        nearest = strongest(similarity, N_NEIGHBOURS)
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
    rows, terms = owners(suggested), suggested.indices.astype(np.intp)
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
        sharp = with_values(weights, relative(weights).data ** _SHARPNESS)
        scores += [shares(weights) @ labels, shares(sharp) @ labels]
        context += [np.log1p(np.diff(weights.indptr)), np.log1p(firsts(weights))]
        # How many terms the neighbours have, and how far they agree on them.
        sizes = scores[1].sum(axis=1)
        context += [np.log1p(sizes), (scores[1] ** 2).sum(axis=1) / np.maximum(sizes, 1)]
        context.append(np.log1p(np.bincount(owners(sharp), sharp.data, sharp.shape[0])))
        if finding.identity is not None:
            identity = identities(finding, weights)
            peaks.append(with_values(weights, identity.data**_SHARPNESS) @ labels)
            context.append(firsts(identity))
    if finding.probabilities is not None:
        in_aspect = reference.counts[finding.probabilities.indices] > 0
        scores.append(filter_pairs(finding.probabilities, in_aspect))
    is_present = np.any([np.diff(matrix.indptr) > 0 for matrix in scores], axis=0)
    return _Opinion(scores, peaks, [is_present, *context])


def identities(finding: Finding, neighbours: Any) -> Any:
    """The identity with each of `neighbours`, in their order."""
    values = values_at(finding.identity, owners(neighbours), neighbours.indices)
    return with_values(neighbours, values)
