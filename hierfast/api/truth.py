"""Matches the user's labels to the scores that they judge."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import hierfast as hf
from hierfast.api.arrays import SCORE_ROLES, is_frame, is_instance, unwrap
from hierfast.api.labelled import as_annotations, as_scores
from hierfast.api.propagate import propagate
from hierfast.errors import InputError
from hierfast.io.files import is_path
from hierfast.labelled import Annotations, Labelled, Scores, sound
from hierfast.ontology import Ontology


def are_ids(rows: Any) -> bool:
    """pandas' default index holds no ids. Any other range does: it may store ids as one."""
    is_range = is_instance(rows, "pandas", "RangeIndex")
    return rows is not None and not (is_range and (rows.start, rows.step) == (0, 1))


@dataclass(frozen=True)
class Predictions:
    """`scores`, and what labels without ids need to know of the form that they came in."""

    scores: Scores
    named: bool
    is_long: bool
    """Whether they were a long table, whose proteins have no order to go by."""
    columns: Sequence[str]

    @classmethod
    def of(
        cls, data: Any, ontology: Ontology, terms: Iterable[str] | None, *, lazy: bool = False
    ) -> Predictions:
        """From a path or anything that `reconcile` takes. A Dask array may stay `lazy`."""
        is_table = is_path(data) or is_frame(data)
        if is_path(data):
            data, terms = hf.read_scores(data, ontology, terms=terms), None
        given = as_scores(data, ontology, terms, lazy=lazy)
        scores, matrix = given.scores, given.unwrapped
        columns = (matrix.table or scores).terms
        return cls(scores, are_ids(matrix.proteins), is_table and scores.is_sparse, columns)

    def columns_if(self, width: int) -> Sequence[str] | None:
        """The columns, if there are `width` of them."""
        return self.columns if len(self.columns) == width else None


def closed_labels(
    data: Any, ontology: Ontology, beside: Predictions | None = None, n_jobs: int | None = None
) -> Annotations:
    """A file, table or matrix of annotations, closed upwards over ``ontology.terms``."""
    if is_path(data):
        data = hf.read_annotations(data, ontology)
    elif hasattr(data, "tocsr"):
        data = sound(data).tocsr()  # the DOK format would pass for a dict
    labels = as_annotations(data, ontology) if beside is None else _matched(data, ontology, beside)
    closed: Annotations = propagate(labels, ontology, n_jobs=n_jobs)
    return closed


def _matched(data: Any, ontology: Ontology, beside: Predictions) -> Annotations:
    """Ids decide where both sides have them, and position where the labels have none."""
    proteins = beside.scores.proteins
    if isinstance(data, Labelled | Mapping):
        labels, has_ids = as_annotations(data, ontology), True
    else:
        matrix = unwrap(data, ontology, SCORE_ROLES[:2])
        columns = beside.columns_if(matrix.values.shape[1]) if matrix.terms is None else None
        labels = as_annotations(matrix.table or data, ontology, columns)
        has_ids = are_ids(matrix.proteins)
        if matrix.proteins is not None and not has_ids and beside.named:
            # Shuffled or filtered rows of a pandas frame keep their numbers, which are ids then.
            has_ids = set(proteins) <= set(labels.proteins)
    if has_ids:
        if not beside.named and labels.proteins != proteins:
            raise InputError(
                "The labels name their proteins but the scores do not. "
                "Name them with hierfast.Scores(values, proteins, terms), or with --proteins."
            )
        return labels
    if beside.is_long:
        raise InputError(
            "The scores are a long table, so the labels cannot match its rows by position. "
            "Name them with hierfast.Annotations(values, proteins, terms)."
        )
    if len(labels.proteins) != len(proteins):
        raise InputError(
            f"The scores have {len(proteins):,} rows and the labels {len(labels.proteins):,}. "
            "Without protein ids, rows must match one to one."
        )
    return replace(labels, proteins=proteins)
