"""Gives the functions that work on `Scores` every other kind of input too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hierfast.api.arrays import SCORE_ROLES, Unwrapped, is_frame, unwrap
from hierfast.labelled import Annotations, Labelled, Scores, is_lazy, on_whole_ontology
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids


@dataclass(frozen=True)
class Given:
    """What the user gave, as `Scores`. Rows without ids are numbered."""

    scores: Scores
    unwrapped: Unwrapped

    def like(self, result: Scores) -> Any:
        """`result`, which has the same rows and columns, in the kind that was given."""
        values = result.values
        if result.is_sparse and not self.scores.is_sparse:
            values = values.toarray()
        return self.unwrapped.wrap(values)


def is_pair_frame(data: Any) -> bool:
    """Whether `data` is a frame of proteins and terms, with at most their names and aspects."""
    if not is_frame(data):
        return False
    names = [name for name in data.columns if name not in ("name", "aspect")]
    return len(names) == 2 and np.asarray(data[names[1]].head(1)).dtype.kind not in "biuf"


def is_dict_of_terms(data: Any) -> bool:
    """Whether `data` maps proteins to their terms. SciPy's DOK format is a dict too."""
    return isinstance(data, Mapping) and not hasattr(data, "tocsr")


def as_scores(
    data: Any,
    ontology: Ontology,
    terms: Iterable[str] | None = None,
    *,
    labels: bool = False,
    lazy: bool = False,
) -> Given:
    """With `labels`, a long frame's further columns are no scores, unless one holds labels.

    A Dask array is computed, unless the caller can take a `lazy` one.
    """
    labels = labels or is_pair_frame(data)
    given = unwrap(data, ontology, SCORE_ROLES[:2] if labels else SCORE_ROLES)
    if is_lazy(given.values) and not (lazy and given.values.shape[0] >= 0):
        given = replace(given, values=given.values.compute())
    columns = given.plan(ontology, terms).columns
    if isinstance(data, Labelled):
        proteins = data.proteins
    else:
        proteins = as_ids(
            range(given.values.shape[0]) if given.proteins is None else given.proteins
        )
    return Given(Scores(given.values, proteins, columns), given)


def as_annotations(
    data: Any, ontology: Ontology, terms: Iterable[str] | None = None
) -> Annotations:
    """Labels of any kind, as sparse `Annotations` over ``ontology.terms``."""
    from hierfast.ranking import as_labels, at_least, filter_pairs

    if isinstance(data, Annotations):
        holds = data.values.data > 0
        values = data.values if holds.all() else filter_pairs(data.values, holds)
        return on_whole_ontology(replace(data, values=values), ontology)
    if is_dict_of_terms(data):
        import polars as pl

        rows = [(str(p), t) for p, ids in data.items() for t in _held(ids)]
        data = pl.DataFrame(rows, dict.fromkeys(["protein", "term"], pl.String), orient="row")
    scores = as_scores(data, ontology, terms, labels=True).scores
    scores.require_within()
    stored = at_least(scores).values
    labels = as_labels(filter_pairs(stored, stored.data > 0))  # -1 is a negative label too
    return on_whole_ontology(Annotations(labels, scores.proteins, scores.terms), ontology)


def _held(terms: Any) -> Any:
    """A protein's term, or its terms, which may come with a label each."""
    if isinstance(terms, Mapping):
        return [term for term, label in terms.items() if label > 0]
    return [terms] if isinstance(terms, str) else terms
