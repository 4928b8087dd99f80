"""Keeps some of each protein's terms, and takes away those that it cannot have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hierfast.core import propagation
from hierfast.core.containers import (
    Positions,
    Scores,
    as_id_tuple,
    check_unique,
    map_batches,
    refuse_negative,
)
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein, report_unmatched
from hierfast.core.ranking import at_least, filter_pairs, top_terms
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import LabelsLike, Numbers, SameKind, as_annotations, as_input


def select(
    scores: SameKind | Numbers,
    ontology: Ontology,
    *,
    min_score: float = 0,
    most_specific: bool = False,
    top: int | None = None,
    per_aspect: bool = False,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> SameKind:
    """Keep some terms of each protein, and set the others to 0.

    The tests are applied in the order of the parameters. Negative scores are refused, since
    the dropped terms would outrank them: `normalise` logits first.

    Parameters
    ----------
    scores : array-like, data frame, Scores or Annotations
        Anything that `reconcile` takes.
    ontology : Ontology
        The hierarchy of the terms.
    min_score : float
        Keep the terms that reach this score.
    most_specific : bool
        Keep the terms that have no descendant left.
    top : int, optional
        Keep so many of the best terms, with ancestors first among ties.
    per_aspect : bool
        Count `top` within each aspect.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.

    Returns
    -------
    array, data frame, Scores or Annotations
        The kind that was given.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> select([0.9, 0.8, 0.1], toy, min_score=0.5, most_specific=True)
    array([0. , 0.8, 0. ])
    """
    given = as_input(scores, ontology, terms)

    def selected(batch: Scores) -> Any:
        batch.require_within()
        refuse_negative(batch)
        kept = at_least(batch, min_score)
        if most_specific:
            values = propagation.most_specific(
                kept.values, ontology, kept.terms, proteins=kept.proteins, n_jobs=n_jobs
            )
            kept = replace(kept, values=values)
        if top is not None:
            kept = top_terms(kept, ontology, top, per_aspect=per_aspect, n_jobs=n_jobs)
        values = kept.values if batch.is_sparse else kept.values.toarray()
        return values.astype(batch.values.dtype, copy=False)

    return cast(SameKind, given.like(map_batches(selected, given.scores)))


def forbid(
    scores: SameKind | Numbers,
    ontology: Ontology,
    forbidden: Iterable[str] | LabelsLike,
    *,
    terms: Iterable[str] | None = None,
) -> SameKind:
    """Set to 0 the terms that proteins cannot have, and all their descendants.

    Do this before `reconcile`; no built-in method raises them again.

    Parameters
    ----------
    scores : array-like, data frame or Scores
        Anything that `reconcile` takes.
    ontology : Ontology
        The hierarchy of the terms.
    forbidden : list of str, dict, data frame or Annotations
        Terms forbidden to every protein (a taxon's constraints), or to each protein by
        its id. `Annotations` from GAF or GPAD stand for their ``NOT`` rows.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.

    Returns
    -------
    array, data frame or Scores
        The kind that was given.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("b", "c")])
    >>> forbid([0.9, 0.8, 0.7], toy, ["b"])
    array([0.9, 0. , 0. ])
    """
    given = as_input(scores, ontology, terms)
    if isinstance(forbidden, str | list | tuple | set | frozenset) or _is_id_array(forbidden):
        bans = Bans(ontology, to_all=cast(Iterable[str], forbidden))
    else:
        bans = Bans(ontology, by_protein=forbidden)
        bans.check_matches(given.scores.proteins)
    return cast(SameKind, given.like(map_batches(bans.apply, given.scores)))


def _is_id_array(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 1 and all(isinstance(item, str) for item in value)


class Bans:
    """Terms forbidden `to_all` proteins and `by_protein`, prepared once for many batches."""

    def __init__(
        self, ontology: Ontology, to_all: Iterable[str] = (), by_protein: Any = None
    ) -> None:
        self._ontology = ontology
        self._below: dict[int, Positions] = {}
        self._to_all = tuple(map(ontology.index, as_id_tuple(to_all)))
        self._index, self._own = ProteinIndex(()), list[tuple[int, ...]]()
        if by_protein is not None:
            given = as_annotations(by_protein, ontology)
            self._index = ProteinIndex(check_unique(given.proteins))
            pairs = (given.values if given.negatives is None else given.negatives).sorted_indices()
            terms = pairs.indices.tolist()
            self._own = [tuple(terms[a:b]) for a, b in pairwise(pairs.indptr.tolist())]

    def count_matches(self, proteins: Iterable[str]) -> int:
        """How many of `proteins` are among those that `by_protein` named."""
        return int(np.count_nonzero(self._index.find(proteins) >= 0)) if self._own else 0

    def check_matches(self, proteins: Sequence[str]) -> None:
        """Report the bans that match none of `proteins`, and refuse if no protein matches."""
        if not any(self._own):
            return
        if not (seen := set(self._index.find(proteins).tolist()) - {-1}):
            raise no_shared_protein(proteins, self._index.ids, ("scores", "forbidden pairs"))
        missed = [it for k, it in enumerate(self._index.ids) if self._own[k] and k not in seen]
        report_unmatched(missed, "with forbidden terms had no scores")

    def apply(self, scores: Scores) -> Any:
        """A copy of the matrix of `scores`, without the banned terms."""
        sharing: dict[tuple[int, ...], list[int]] = {}  # a taxon's proteins share one set of terms
        for row, at in enumerate(self._index.find(scores.proteins).tolist() if self._own else ()):
            if at >= 0 and (terms := self._own[at]):
                sharing.setdefault(terms, []).append(row)
        if self._to_all:
            sharing[self._to_all] = list(range(len(scores.proteins)))
        columns = self._ontology.locate(scores.terms)
        bans = ((rows, self._banned(terms)[columns]) for terms, rows in sharing.items())
        return (_drop if scores.is_sparse else _lower)(scores.values, bans)

    def _banned(self, terms: tuple[int, ...]) -> NDArray[np.bool_]:
        banned = np.zeros(len(self._ontology) + 1, bool)  # [-1] serves unknown ids
        for term in terms:
            if term not in self._below:
                self._below[term] = np.array([term, *self._ontology.child_csr.reachable(term)])
            banned[self._below[term]] = True
        return banned


_RowsAndColumns = Iterable[tuple[list[int], NDArray[np.bool_]]]


def _drop(matrix: Any, bans: _RowsAndColumns) -> Any:
    kept, starts = np.ones(matrix.nnz, bool), matrix.indptr.tolist()
    for rows, banned in bans:
        for row in rows:
            pairs = slice(starts[row], starts[row + 1])
            kept[pairs] &= ~banned[matrix.indices[pairs]]
    return filter_pairs(matrix, kept)


def _lower(matrix: Any, bans: _RowsAndColumns) -> Any:
    matrix = matrix.copy()
    for rows, banned in bans:
        part = matrix[rows]
        # Logits lie below 0, and a forbidden term must not outrank them.
        matrix[rows] = np.where(banned, np.fmin.reduce(part, 1, keepdims=True, initial=0), part)
    return matrix
