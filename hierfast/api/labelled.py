"""Gives the functions that work on `Scores` every other kind of input too."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hierfast.api.arrays import SCORE_ROLES, Unwrapped, is_instance, unwrap
from hierfast.labelled import Annotations, Labelled, Scores, on_whole_ontology
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids


@dataclass(frozen=True)
class Given:
    """What the user gave, as `Scores`. Rows without ids are numbered."""

    scores: Scores
    named: bool
    _unwrapped: Unwrapped

    def like(self, result: Scores) -> Any:
        """`result`, which has the same rows and columns, in the kind that was given."""
        values = result.values
        if result.is_sparse and not self.scores.is_sparse:
            values = values.toarray()
        return self._unwrapped.wrap(values)


def as_scores(
    data: Any, ontology: Ontology, terms: Iterable[str] | None = None, *, labels: bool = False
) -> Given:
    """With `labels`, a frame of just proteins and terms is a long table too."""
    given = unwrap(data, ontology, SCORE_ROLES[:2] if labels else SCORE_ROLES)
    columns = given.plan(ontology, terms).columns
    named = given.proteins is not None and not is_instance(given.proteins, "pandas", "RangeIndex")
    if isinstance(data, Labelled):
        proteins = data.proteins
    else:
        proteins = as_ids(
            range(given.values.shape[0]) if given.proteins is None else given.proteins
        )
    return Given(Scores(given.values, proteins, columns), named, given)


def as_annotations(
    data: Any, ontology: Ontology, terms: Iterable[str] | None = None
) -> Annotations:
    """Labels of any kind, as sparse `Annotations` over ``ontology.terms``."""
    from hierfast.ranking import as_labels, at_least

    if isinstance(data, Annotations) and data.is_sparse and data.values.data.all():
        return on_whole_ontology(data, ontology)
    if isinstance(data, dict):
        import polars as pl

        rows = [
            (str(p), t) for p, ids in data.items() for t in ([ids] if isinstance(ids, str) else ids)
        ]
        data = pl.DataFrame(rows, dict.fromkeys(["protein", "term"], pl.String), orient="row")
    scores = at_least(as_scores(data, ontology, terms, labels=True).scores)
    return on_whole_ontology(
        Annotations(as_labels(scores.values), scores.proteins, scores.terms), ontology
    )
