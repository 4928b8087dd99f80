"""Combines what the sources say about a protein and a term into one score.

Each source gives a few matrices of proteins by terms. Each is one predictor for `Stack`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from hierfast.core.containers import Mask, Positions, Scores, numbered_ids
from hierfast.core.propagation import annotated_aspects
from hierfast.core.ranking import (
    as_labels,
    filter_pairs,
    fractions_of_max,
    row_indices,
    top_k_per_row,
    values_at,
    with_values,
)
from hierfast.core.sweep import Sweep
from hierfast.learn.similarity import annotated_neighbours, weighted_vote
from hierfast.methods import Isotonic, Stack
from hierfast.ontology import Ontology

N_NEIGHBOURS = 25
MIN_CANDIDATE_SCORE = 0.02
MIN_WRITTEN_SCORE = 0.01
BATCH_PROTEINS = 1024
POWER = 8  # a sum of such powers is dominated by its largest value


@dataclass(frozen=True)
class SourceOutput:
    """What one source gives for some query proteins, as CSR arrays with a row for each.

    `similarity` is to the nearest reference proteins. `identity` is the sequence identity with
    them, which is 0 if it is unknown. `probabilities` are a classifier's, with a column for each
    term. Each is None for a source that has no such thing.
    """

    similarity: Any = None
    identity: Any = None
    probabilities: Any = None

    @classmethod
    def concat(cls, outputs: Sequence[SourceOutput]) -> SourceOutput:
        """Join one source's `outputs` for several batches of proteins."""
        fields = zip(*(vars(output).values() for output in outputs), strict=True)
        return cls(*(None if parts[0] is None else vstack(parts, "csr") for parts in fields))

    def __getitem__(self, rows: slice | Positions) -> SourceOutput:
        return SourceOutput(*(it if it is None else it[rows] for it in vars(self).values()))

    @property
    def is_present(self) -> Mask:
        """Whether the source has anything on each protein."""
        matrices = [it for it in (self.similarity, self.probabilities) if it is not None]
        return np.asarray(np.any([np.diff(it.indptr) for it in matrices], axis=0))

    def masked(self, kept: Mask) -> SourceOutput:
        """The same output, with empty rows for the proteins that are not `kept`."""
        matrices = vars(self).values()
        return SourceOutput(
            *(it if it is None else filter_pairs(it, kept[row_indices(it)]) for it in matrices)
        )

    def identity_with(self, neighbours: csr_array) -> Any:
        """The sequence identity for each stored pair of `neighbours`, in the same order."""
        values = values_at(self.identity, row_indices(neighbours), neighbours.indices)
        return with_values(neighbours, values)

    def neighbours(self, labels: csr_array) -> Any:
        """Those of each protein's `N_NEIGHBOURS` nearest that have `labels`, the nearest first."""
        return annotated_neighbours(top_k_per_row(self.similarity, N_NEIGHBOURS), labels)


def sharpened(weights: csr_array) -> Any:
    """Weights for a vote in which little but the nearest neighbours counts."""
    return with_values(weights, fractions_of_max(weights).data ** POWER)


class TermScores(NamedTuple):
    """What one source says, as lists of CSR arrays of proteins by terms.

    `probabilities` are the neighbours' plain and sharpened votes, and the classifier's.
    `closeness` rises with the identity or similarity of the nearest neighbour that has the term.
    """

    probabilities: list[Any]
    closeness: list[Any]

    @classmethod
    def of(cls, output: SourceOutput, labels: Mapping[str, csr_array]) -> TermScores:
        """Transfer the reference proteins' `labels`, which are split by aspect."""
        classified = [] if output.probabilities is None else [output.probabilities]
        if output.similarity is None:
            return cls(classified, [])
        by_aspect = zip(*(_transferred(output, own) for own in labels.values()), strict=True)
        *votes, closeness = (reduce(add, parts) for parts in by_aspect)
        return cls([*votes, *classified], [closeness])

    def mean(self) -> Any:
        """The source's own score."""
        return reduce(add, self.probabilities) / np.float32(len(self.probabilities))


def _transferred(output: SourceOutput, labels: csr_array) -> list[Any]:
    """The two votes and the closeness in one aspect, none of which passes 1."""
    weights = output.neighbours(labels)
    near = weights if output.identity is None else output.identity_with(weights)
    closeness = with_values(near, near.data.astype(float) ** POWER / N_NEIGHBOURS) @ labels
    closeness.data **= 1 / POWER
    matrices = weighted_vote(weights, labels), weighted_vote(sharpened(weights), labels), closeness
    return [with_values(it, np.minimum(it.data, 1, dtype=np.float32)) for it in matrices]


def as_predictors(sources: Sequence[TermScores], ontology: Ontology) -> list[Scores]:
    """All matrices of the `sources`. A saved stack relies on their order."""
    matrices = [matrix for it in sources for matrix in (*it.probabilities, *it.closeness)]
    proteins = numbered_ids(0, matrices[0].shape[0])
    return [Scores(matrix, proteins, ontology.terms) for matrix in matrices]


def combine(sources: Sequence[TermScores], stack: Stack | None, ontology: Ontology) -> Any:
    """The `stack`'s scores, and the sources' mean in each aspect that it has not learned.

    A protein on which no source says anything gets no scores.
    """
    if stack is None:
        return _mean(sources, ontology)
    predictors = as_predictors(sources, ontology)
    scores = stack.combine(predictors, ontology, n_jobs=1)
    has_data = np.any([np.diff(it.values.indptr) for it in predictors], axis=0)
    scores = filter_pairs(scores, has_data[row_indices(scores)])
    if (is_covered := stack.covers(ontology)).all():
        return scores
    mean = _mean(sources, ontology)
    return scores + filter_pairs(mean, ~is_covered[mean.indices])


def _mean(sources: Sequence[TermScores], ontology: Ontology) -> Any:
    """The mean over those of the `sources` that score the protein in the term's aspect."""
    means = [source.mean() for source in sources]
    n_present = np.sum([annotated_aspects(as_labels(it), ontology) for it in means], axis=0)
    total = reduce(add, means)
    counts = n_present[row_indices(total), ontology.aspect_codes[1][total.indices]]
    return with_values(total, np.minimum(total.data / counts, 1, dtype=np.float32))


def final_scores(scores: csr_array, ontology: Ontology, n_jobs: int | None) -> csr_array:
    """Make the combined `scores` consistent, round them, and drop the very low ones."""
    result = Sweep(scores.astype(np.float32, copy=False), ontology, n_jobs=n_jobs).apply(Isotonic())
    result.data = result.data.round(3)
    return filter_pairs(result, result.data >= np.float32(MIN_WRITTEN_SCORE))
