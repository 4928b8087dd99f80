"""Combines what the sources say about a protein and a term into one score.

Only *candidate* pairs are scored: those to which some source gives `MIN_CANDIDATE_SCORE`. Each
pair gets a row of features from all sources, and the aspect's stacker maps it to a probability.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import expit, logit

from hierfast.core.containers import Doubles, Floats, Mask, Positions
from hierfast.core.folds import group_sums
from hierfast.core.perceptron import Perceptron
from hierfast.core.propagation import is_sole_root
from hierfast.core.ranking import (
    filter_pairs,
    first_values,
    fractions_of_max,
    row_indices,
    top_k_per_row,
    values_at,
    with_values,
)
from hierfast.core.sweep import Sweep
from hierfast.learn.neural import fit_correction
from hierfast.learn.similarity import annotated_neighbours, weighted_vote
from hierfast.methods import Isotonic
from hierfast.ontology import Ontology

N_NEIGHBOURS = 25
MIN_CANDIDATE_SCORE = 0.02
MIN_WRITTEN_SCORE = 0.01
BATCH_PROTEINS = 1024

_POWER = 8  # a sum of such powers is dominated by its largest value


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


@dataclass(frozen=True)
class ReferenceLabels:
    """The reference proteins' CSR `labels` in one aspect.

    In training, the queries are reference proteins themselves, and `query_rows` gives their
    rows. The labels of all proteins in a query's own one of the `groups` are then hidden from it.
    """

    labels: Any
    groups: Positions | None = None

    @cached_property
    def counts(self) -> Positions:
        return np.bincount(self.labels.indices, minlength=self.labels.shape[1])

    @cached_property
    def _counts_by_group(self) -> Any:
        return group_sums(self.labels, np.asarray(self.groups)).sorted_indices()

    def neighbours(self, similarity: csr_array, query_rows: Positions | None) -> Any:
        """The annotated ones among each query's `N_NEIGHBOURS` nearest, the nearest first."""
        if self.groups is not None and query_rows is not None:
            own_groups = self.groups[query_rows][row_indices(similarity)]
            similarity = filter_pairs(similarity, self.groups[similarity.indices] != own_groups)
        return annotated_neighbours(top_k_per_row(similarity, N_NEIGHBOURS), self.labels)

    def frequencies(self, terms: Positions, query_rows: Positions | None) -> Doubles:
        """The smoothed frequency of each of `terms`, as the query of the same index sees it."""
        is_annotated = np.diff(self.labels.indptr) > 0
        counts, total = self.counts[terms], is_annotated.sum()
        if self.groups is not None and query_rows is not None:
            own_groups = self.groups[query_rows]
            counts = counts - values_at(self._counts_by_group, own_groups, terms)
            total = total - np.bincount(self.groups, is_annotated)[own_groups]
        return np.asarray((counts + 0.5) / (total + 1))


class Candidates(NamedTuple):
    """The (protein, term) pairs that some source suggests, sorted by protein and then by term."""

    rows: Positions
    terms: Positions
    shape: tuple[int, int]
    features: Floats
    """Of shape (n_pairs, n_features). The first is the log-odds of the sources' mean score."""
    source_scores: Floats
    """Of shape (n_sources, n_pairs): each source's own score."""

    def to_matrix(self, values: Floats) -> csr_array:
        """A matrix of proteins by terms, from a value for each pair."""
        indptr = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))
        return csr_array((values, self.terms, indptr), self.shape)


def find_candidates(
    outputs: Sequence[SourceOutput], reference: ReferenceLabels, query_rows: Positions | None = None
) -> Candidates:
    """The candidate pairs in one aspect. Saved stackers rely on the order of their features."""
    sources = [_source_features(output, reference, query_rows) for output in outputs]
    suggested = reduce(add, (it >= MIN_CANDIDATE_SCORE for own, _, _ in sources for it in own))
    suggested.sort_indices()
    rows, terms = row_indices(suggested), suggested.indices.astype(np.intp)
    columns, source_scores, n_present = [], [], np.zeros(len(rows), int)
    for matrices, identity_powers, by_protein in sources:
        scores = [values_at(matrix, rows, terms) for matrix in matrices]
        source_scores.append(np.mean(scores, axis=0))
        columns += [*scores, *map(np.sqrt, scores)]
        if identity_powers is not None:
            # This is close to the highest identity of a neighbour that has the term.
            columns.append(values_at(identity_powers, rows, terms) ** (1 / _POWER))
        is_present = np.any([np.diff(matrix.indptr) for matrix in matrices], axis=0)[rows]
        columns += [is_present, *(values[rows] for values in by_protein)]
        n_present += is_present
    mean = np.clip(np.sum(source_scores, axis=0) / n_present, 0.01, 0.99)
    prior = reference.frequencies(terms, None if query_rows is None else query_rows[rows])
    features = np.array([logit(mean), logit(prior), *columns], np.float32).T
    return Candidates(rows, terms, suggested.shape, features, np.array(source_scores, np.float32))


def _source_features(
    output: SourceOutput, reference: ReferenceLabels, query_rows: Positions | None
) -> tuple[list[Any], Any, list[Doubles]]:
    """One source's scores, its identity powers, and how far each protein's neighbours are trusted.

    The scores are CSR arrays of proteins by terms: two votes of the neighbours, and the classifier.
    For homology, ``identity ** _POWER`` is summed over the neighbours that have each term.
    """
    scores, by_protein, identity_powers, labels = [], [], None, reference.labels
    if output.similarity is not None:
        weights = reference.neighbours(output.similarity, query_rows)
        # In the second vote, little but the nearest neighbours counts.
        sharpened = with_values(weights, fractions_of_max(weights).data ** _POWER)
        scores += [weighted_vote(weights, labels), weighted_vote(sharpened, labels)]
        n_terms = scores[1].sum(axis=1)
        by_protein += [
            np.log1p(np.diff(weights.indptr)),  # the number of neighbours
            np.log1p(first_values(weights)),  # the highest similarity
            np.log1p(n_terms),
            (scores[1] ** 2).sum(axis=1) / np.maximum(n_terms, 1),  # the neighbours' agreement
            np.log1p(np.bincount(row_indices(sharpened), sharpened.data, weights.shape[0])),
        ]
        if output.identity is not None:
            identity = output.identity_with(weights)
            identity_powers = with_values(weights, identity.data**_POWER) @ labels
            by_protein.append(first_values(identity))
    if output.probabilities is not None:
        is_in_aspect = reference.counts[output.probabilities.indices] > 0
        scores.append(filter_pairs(output.probabilities, is_in_aspect))
    return scores, identity_powers, by_protein


def fit_stacker(features: Floats, truth: Mask, random: np.random.Generator) -> Perceptron:
    """Fit a network with one hidden layer that corrects the first of the `features`.

    With little to learn from, the correction is 0 and the result is the sources' mean score.
    """
    # The penalty grows with the data, because the many pairs of one family are not independent.
    penalty = 0.1 * len(features) ** 0.5 + 0.1
    return fit_correction(features, truth, features[:, 0], penalty, random)


def mean_stacker(stackers: Sequence[Perceptron]) -> Perceptron:
    """One wider network whose correction is the mean of those of `stackers`."""
    hidden, output = zip(*(stacker.layers() for stacker in stackers), strict=True)
    weights, biases = map(np.hstack, zip(*hidden, strict=True))
    output_weights = np.vstack([layer[0] for layer in output]) / np.float32(len(stackers))
    return Perceptron.from_layers([(weights, biases), (output_weights, 0)])


def stacker_probabilities(stacker: Perceptron, features: Floats) -> Floats:
    """The probability of each candidate pair, from its `features`."""
    return np.asarray(expit(features[:, 0] + stacker.log_odds(features)[:, 0]))


def shrink_low_confidence(pairs: Candidates, probabilities: Floats, ontology: Ontology) -> Floats:
    """Multiply each protein's `probabilities` by ``sqrt(sum(p ** 2) / sum(p))``, without roots.

    The factor is near 1 if some terms are nearly certain and the rest unlikely. It is small if
    all terms are doubtful, which keeps such a protein's guesses under the threshold.
    """
    below_root = probabilities * ~is_sole_root(ontology)[pairs.terms]
    squares, sums = np.bincount(pairs.rows, below_root**2), np.bincount(pairs.rows, below_root)
    confidence = squares / np.where(sums > 0, sums, 1)
    return np.asarray(probabilities * np.sqrt(confidence)[pairs.rows], np.float32)


def final_scores(scores: csr_array, ontology: Ontology, n_jobs: int | None) -> csr_array:
    """Make the stackers' `scores` consistent, round them, and drop the very low ones."""
    result = Sweep(scores.astype(np.float32, copy=False), ontology, n_jobs=n_jobs).apply(Isotonic())
    result.data = result.data.round(3)
    return filter_pairs(result, result.data >= np.float32(MIN_WRITTEN_SCORE))
