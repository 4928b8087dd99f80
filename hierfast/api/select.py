"""Keep some of each protein's terms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from hierfast.api.labelled import as_scores
from hierfast.api.reconcile import reconcile
from hierfast.labelled import Scores
from hierfast.methods.method import Job, Method
from hierfast.ontology import Ontology
from hierfast.ranking import at_least, best
from hierfast.scale.batches import map_batches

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
