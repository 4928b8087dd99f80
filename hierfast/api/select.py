"""Keep some of each protein's terms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hierfast.api.labelled import as_annotations, as_scores
from hierfast.api.reconcile import reconcile
from hierfast.errors import InputError, examples
from hierfast.labelled import Annotations, Scores, places_of, take
from hierfast.methods.method import Job, Method
from hierfast.ontology import Ontology
from hierfast.ranking import at_least, best, filter_pairs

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
    given.scores.require_within()
    kept = at_least(given.scores, min_score)
    if most_specific:
        pairs = kept.values
        leaves = reconcile(
            pairs, ontology, _MostSpecific(), terms=kept.terms, absent="zero", n_jobs=n_jobs
        )
        kept = replace(kept, values=leaves)
    if top is not None:
        kept = best(kept, ontology, top, per_aspect=per_aspect, n_jobs=n_jobs)
    dtype = given.scores.values.dtype
    values = kept.values if kept.is_sparse and given.scores.is_sparse else kept.values.toarray()
    return given.like(replace(kept, values=values.astype(dtype, copy=False)))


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
    if isinstance(forbidden, str | list | tuple | set | frozenset) or _is_id_array(forbidden):
        ids = [forbidden] if isinstance(forbidden, str) else forbidden
        groups = {tuple(map(ontology.index, ids)): list(range(len(given.scores.proteins)))}
    else:
        pairs = forbidden_pairs(forbidden, ontology)
        if pairs.values.nnz and not set(pairs.proteins).intersection(given.scores.proteins):
            raise InputError(
                f"The forbidden terms are for proteins like {examples(pairs.proteins)}, but the "
                f"scores are for {examples(given.scores.proteins)}. Use the same ids in both."
            )
        groups = by_forbidden_set(pairs, given.scores)
    return given.like(without(given.scores, ontology, groups))


def _is_id_array(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 1 and all(isinstance(item, str) for item in value)


def forbidden_pairs(forbidden: Any, ontology: Ontology) -> Annotations:
    """A GAF's ``NOT`` rows, or all the rows of a plain table."""
    pairs = as_annotations(forbidden, ontology)
    return pairs if pairs.negatives is None else replace(pairs, values=pairs.negatives)


Groups = dict[tuple[int, ...], list[int]]


def by_forbidden_set(pairs: Annotations, scores: Scores) -> Groups:
    """The rows of `scores` for each set of forbidden terms; a taxon's proteins share one."""
    rows = take(pairs.values, places_of(scores.proteins, pairs.proteins))
    groups: Groups = {}
    for row in np.flatnonzero(np.diff(rows.indptr)).tolist():
        tops = rows.indices[rows.indptr[row] : rows.indptr[row + 1]]
        groups.setdefault(tuple(sorted(tops.tolist())), []).append(row)
    return groups


def without(scores: Scores, ontology: Ontology, groups: Groups) -> Scores:
    """`scores` without each group's terms and their descendants."""
    places, values = ontology.locate(scores.terms), scores.values
    if scores.is_sparse:
        kept = np.ones(values.nnz, bool)
    else:
        values = values.copy()
    below: dict[int, list[int]] = {}
    for tops, rows in groups.items():
        banned = np.zeros(len(ontology) + 1, bool)  # [-1] serves unknown ids
        for top in tops:
            if top not in below:
                below[top] = [top, *ontology.child_csr.reachable(top)]
            banned[below[top]] = True
        if scores.is_sparse:
            for row in rows:
                pairs = slice(values.indptr[row], values.indptr[row + 1])
                kept[pairs] = ~banned[places[values.indices[pairs]]]
        else:
            # Logits lie below 0, and a forbidden term must not outrank them.
            floor = np.fmin.reduce(values[rows], axis=1, keepdims=True, initial=0)
            values[np.ix_(np.array(rows, np.intp), np.flatnonzero(banned[places]))] = floor
    return replace(scores, values=filter_pairs(values, kept) if scores.is_sparse else values)
