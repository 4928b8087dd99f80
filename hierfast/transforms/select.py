"""Keeps some of each protein's terms, and takes away those that it cannot have."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hierfast.core.batches import map_batches
from hierfast.core.containers import Places, Scores, one_or_more_ids, places_of
from hierfast.core.ranking import at_least, best, filter_pairs
from hierfast.core.sweep import Job
from hierfast.errors import InputError, examples
from hierfast.methods.method import Method
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import as_annotations, as_scores
from hierfast.transforms.reconcile import reconcile

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True)
class _MostSpecific(Method):
    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.MostSpecific()]


def select(
    scores: Any,
    ontology: Ontology,
    *,
    min_score: float = 0,
    most_specific: bool = False,
    top: int | None = None,
    per_aspect: bool = False,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Keep some terms of each protein, by these tests in this order; the rest become 0.

    Parameters
    ----------
    scores : anything that `reconcile` takes, or `Annotations`
    ontology : Ontology
    min_score : float
        Keep the terms that reach it.
    most_specific : bool
        Keep the terms that have no descendant left.
    top : int, optional
        Keep so many of the best terms, ancestors first among ties.
    per_aspect : bool
        Count `top` within each aspect.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> select([0.9, 0.8, 0.1], toy, min_score=0.5, most_specific=True)
    array([0. , 0.8, 0. ])
    """
    given = as_scores(scores, ontology, terms)

    def selected(batch: Scores) -> Any:
        batch.require_within()
        kept = at_least(batch, min_score)
        if most_specific:
            kept.require_within(0, 1)  # as the sweep would, but it knows only the batch's rows
            leaves = reconcile(
                kept.values,
                ontology,
                _MostSpecific(),
                terms=kept.terms,
                absent="zero",
                n_jobs=n_jobs,
            )
            kept = replace(kept, values=leaves)
        if top is not None:
            kept = best(kept, ontology, top, per_aspect=per_aspect, n_jobs=n_jobs)
        values = kept.values if batch.is_sparse else kept.values.toarray()
        return values.astype(batch.values.dtype, copy=False)

    return given.like(replace(given.scores, values=map_batches(selected, given.scores)))


def forbid(
    scores: Any, ontology: Ontology, forbidden: Any, *, terms: Iterable[str] | None = None
) -> Any:
    """Set to 0 the terms that proteins cannot have, and all their descendants.

    Do this before `reconcile`; no built-in method raises them again.

    Parameters
    ----------
    scores : anything that `reconcile` takes
    ontology : Ontology
    forbidden : list of str, dict, data frame or Annotations
        Terms forbidden to every protein (a taxon's constraints), or to each protein by
        its id. `Annotations` from GAF or GPAD stand for their ``NOT`` rows.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("b", "c")])
    >>> forbid([0.9, 0.8, 0.7], toy, ["b"])
    array([0.9, 0. , 0. ])
    """
    given = as_scores(scores, ontology, terms)
    proteins = given.scores.proteins
    if isinstance(forbidden, str | list | tuple | set | frozenset) or _is_id_array(forbidden):
        bans = Bans(ontology, to_all=forbidden)
    else:
        bans = Bans(ontology, by_protein=forbidden)
        bans.require_met(bans.count_met(proteins))
    return given.like(Scores(map_batches(bans.apply, given.scores), proteins, given.scores.terms))


def _is_id_array(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 1 and all(isinstance(item, str) for item in value)


class Bans:
    """Terms forbidden `to_all` proteins and `by_protein`, sorted out once for many batches."""

    def __init__(
        self, ontology: Ontology, to_all: Iterable[str] = (), by_protein: Any = None
    ) -> None:
        self._ontology = ontology
        self._below: dict[int, Places] = {}
        self._to_all = tuple(map(ontology.index, one_or_more_ids(to_all)))
        self._own: dict[str, tuple[int, ...]] = {}
        if by_protein is not None:
            given = as_annotations(by_protein, ontology)
            places_of((), given.proteins)  # refuses a repeated id
            pairs = (given.values if given.negatives is None else given.negatives).sorted_indices()
            starts, terms = pairs.indptr.tolist(), pairs.indices.tolist()
            for row, protein in enumerate(given.proteins):
                self._own[protein] = tuple(terms[starts[row] : starts[row + 1]])

    def count_met(self, proteins: Iterable[str]) -> int:
        """How many of `proteins` are among those that `by_protein` named."""
        return sum(map(self._own.__contains__, proteins))

    def require_met(self, n_met: int) -> None:
        """Refuse bans that met no protein, which is how ids of another kind show."""
        if not n_met and any(self._own.values()):
            raise InputError(
                "The scores have none of the proteins that terms are forbidden to "
                f"({examples(self._own)}). Use the same ids in both."
            )

    def apply(self, scores: Scores) -> Any:
        """A copy of the matrix of `scores`, without the banned terms."""
        sharing: dict[tuple[int, ...], list[int]] = {}  # a taxon's proteins share one set of terms
        for row, protein in enumerate(scores.proteins):
            if terms := self._own.get(protein):
                sharing.setdefault(terms, []).append(row)
        if self._to_all:
            sharing[self._to_all] = list(range(len(scores.proteins)))
        places = self._ontology.locate(scores.terms)
        bans = ((rows, self._banned(terms)[places]) for terms, rows in sharing.items())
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
