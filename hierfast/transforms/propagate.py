"""Follow the hierarchy upwards: closure and slims."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import hierfast as hf
from hierfast.core.batches import map_batches
from hierfast.core.containers import Annotations, Kind, Labelled, Scores, on_whole_ontology, sound
from hierfast.core.files import FilePath, is_path, label, suffix
from hierfast.core.ranking import as_labels, at_least, filter_pairs
from hierfast.core.sweep import DenseSweep
from hierfast.errors import InputError, choices
from hierfast.io.ids import read_ids
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import as_ids
from hierfast.transforms.inputs import (
    SCORE_ROLES,
    as_annotations,
    as_scores,
    is_dict_of_terms,
    is_frame,
    is_instance,
    is_pair_frame,
    unwrap,
)
from hierfast.transforms.reconcile import reconcile

Slim = FilePath | Ontology | Iterable[str]


def propagate(
    annotations: Any,
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Close annotations upwards: a protein with a term has all its ancestors too.

    Takes `Annotations`, a data frame of proteins and terms, or a matrix of labels, and
    returns the same kind. Matrices keep their dtype, and scores rise as under ``"max"``.
    A frame's rows with the label 0 are left out. A dict of lists gives `Annotations`.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> propagate([False, True, False], toy)
    array([ True,  True, False])
    """
    if is_dict_of_terms(annotations):
        annotations = as_annotations(annotations, ontology)
    given = unwrap(annotations, ontology, ("protein", "term"))
    values = given.values
    sweep = given.sweep(ontology, terms, absent="zero", n_jobs=n_jobs)
    if not isinstance(sweep, DenseSweep) and values.dtype == bool:
        if not values.data.all():
            sweep = replace(sweep, scores=filter_pairs(values, values.data))
        return given.wrap(sweep.close())
    columns = sweep.job.plan.columns
    # Ids go along so that an error can name the protein.
    if isinstance(annotations, Labelled):
        scores = Scores(values, annotations.proteins, columns)
        closed = reconcile(scores, ontology, "max", n_jobs=n_jobs).values
    else:
        closed = reconcile(values, ontology, "max", terms=columns, n_jobs=n_jobs)
    return given.wrap(closed.astype(values.dtype, copy=False))


def closed_upwards(data: Kind, ontology: Ontology, n_jobs: int | None = None) -> Kind:
    """Dense or sparse `data`, whose columns were reported, as a long table with every ancestor."""
    if not data.is_sparse:
        values = at_least(Scores(data.values, data.proteins, data.terms)).values
        data = replace(data, values=as_labels(values) if data.values.dtype == bool else values)
    closed: Kind = propagate(
        on_whole_ontology(data, ontology, report=False), ontology, n_jobs=n_jobs
    )
    return closed


def to_slim(
    data: Any,
    ontology: Ontology,
    slim: Slim,
    *,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Give each term of a slim the best score at or below it, and drop the other terms.

    `slim` is a list of ids, an `Ontology`, a file of either, or the name of an OBO subset.
    The result is `Annotations` for annotations and otherwise `Scores`, dense if `data` was.
    """
    kept = slim_terms(ontology, slim)
    if isinstance(data, Annotations) or is_dict_of_terms(data) or is_pair_frame(data):
        return closed_upwards(as_annotations(data, ontology), ontology, n_jobs).align(terms=kept)

    def slimmed(batch: Scores) -> Any:
        values = closed_upwards(batch, ontology, n_jobs).align(terms=kept).values
        return values if batch.is_sparse else values.toarray()

    scores = as_scores(data, ontology, terms).scores
    return Scores(map_batches(slimmed, scores), scores.proteins, kept)


def slim_terms(ontology: Ontology, slim: Slim, source: str = "The slim") -> tuple[str, ...]:
    """The live terms of `slim`, in the ontology's order. Messages call a list `source`."""
    listed: Any = slim
    if isinstance(slim, str) and slim in ontology.slims:
        listed = ontology.slims[slim]
    elif is_path(slim):
        if not Path(slim).exists():
            known = choices(slim, ontology.slims) if ontology.slims else "Give a list of term ids."
            raise InputError(f"{slim} is neither a file nor a slim of the ontology. {known}")
        source, listed = (
            label(slim),
            (hf.read_ontology if suffix(slim) == ".obo" else read_ids)(slim),
        )
    if not (ids := as_ids(listed)):
        raise InputError(f"{source} lists no terms. Give the id of each.")
    places = ontology.locate(ids)
    report_matches(
        ontology, ids, places, np.ones_like(places), unit="term", fate="dropped", source=source
    )
    return tuple(ontology.terms[place] for place in np.unique(places[places >= 0]))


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
