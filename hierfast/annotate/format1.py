"""Applies the stackers of models in format 1, which must keep the scores that they gave.

Only the pairs to which some source gives `MIN_CANDIDATE_SCORE` are scored. Each gets a row of
features, from which its aspect's network corrects the log-odds of the sources' mean score.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from hierfast.annotate.stacking import MIN_CANDIDATE_SCORE, POWER, SourceOutput, sharpened
from hierfast.core.containers import Doubles, Floats, Positions
from hierfast.core.perceptron import Perceptron
from hierfast.core.propagation import is_sole_root
from hierfast.core.ranking import filter_pairs, first_values, row_indices, values_at, with_values
from hierfast.learn.similarity import weighted_vote
from hierfast.ontology import Ontology

Stacker = Mapping[str, Any]
"""The hidden weights ``inner`` with their ``bias``, and the output weights ``outer``."""


def apply_stacker(
    stacker: Stacker, outputs: Sequence[SourceOutput], labels: Any, ontology: Ontology
) -> list[csr_array]:
    """The scores in the aspect of the reference's `labels`, followed by each source's own."""
    counts = np.bincount(labels.indices, minlength=labels.shape[1])
    sources = [_source_features(output, labels, counts) for output in outputs]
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
            columns.append(values_at(identity_powers, rows, terms) ** (1 / POWER))
        is_present = np.any([np.diff(matrix.indptr) for matrix in matrices], axis=0)[rows]
        columns += [is_present, *(values[rows] for values in by_protein)]
        n_present += is_present
    mean = np.clip(np.sum(source_scores, axis=0) / n_present, 0.01, 0.99)
    prior = (counts[terms] + 0.5) / (np.count_nonzero(np.diff(labels.indptr)) + 1)
    features = np.array([logit(mean), logit(prior), *columns], np.float32).T
    layers = (stacker["inner"], stacker["bias"]), (stacker["outer"][:, None], 0)
    correction = Perceptron.from_layers(layers).log_odds(features)[:, 0]
    probabilities = expit(features[:, 0] + correction)
    shrunk = probabilities * _confidence(probabilities * ~is_sole_root(ontology)[terms], rows)
    return [with_values(suggested, it.astype(np.float32)) for it in (shrunk, *source_scores)]


def _source_features(
    output: SourceOutput, labels: Any, counts: Positions
) -> tuple[list[Any], Any, list[Doubles]]:
    """One source's scores, its identity powers, and how far each protein's neighbours are trusted.

    The scores are CSR arrays of proteins by terms: two votes of the neighbours, and the classifier.
    For homology, ``identity ** POWER`` is summed over the neighbours that have each term.
    """
    scores, by_protein, identity_powers = [], [], None
    if output.similarity is not None:
        weights = output.neighbours(labels)
        sharp = sharpened(weights)
        scores += [weighted_vote(weights, labels), weighted_vote(sharp, labels)]
        n_terms = scores[1].sum(axis=1)
        by_protein += [
            np.log1p(np.diff(weights.indptr)),  # the number of neighbours
            np.log1p(first_values(weights)),  # the highest similarity
            np.log1p(n_terms),
            (scores[1] ** 2).sum(axis=1) / np.maximum(n_terms, 1),  # the neighbours' agreement
            np.log1p(np.bincount(row_indices(sharp), sharp.data, weights.shape[0])),
        ]
        if output.identity is not None:
            identity = output.identity_with(weights)
            identity_powers = with_values(weights, identity.data**POWER) @ labels
            by_protein.append(first_values(identity))
    if output.probabilities is not None:
        is_in_aspect = counts[output.probabilities.indices] > 0
        scores.append(filter_pairs(output.probabilities, is_in_aspect))
    return scores, identity_powers, by_protein


def _confidence(probabilities: Floats, rows: Positions) -> Doubles:
    """For each pair, ``sqrt(sum(p ** 2) / sum(p))`` of its protein: small if all are doubtful."""
    squares, sums = np.bincount(rows, probabilities**2), np.bincount(rows, probabilities)
    return np.asarray(np.sqrt(squares / np.where(sums > 0, sums, 1))[rows])
