"""Follow the hierarchy upwards: closure and slims."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import hierfast as hf
from hierfast.api.arrays import unwrap
from hierfast.api.labelled import as_annotations, as_scores, is_dict_of_terms, is_pair_frame
from hierfast.api.reconcile import reconcile
from hierfast.errors import InputError, choices
from hierfast.io.files import FilePath, is_path, label, suffix
from hierfast.io.ids import read_ids
from hierfast.labelled import Annotations, Kind, Labelled, Scores, on_whole_ontology
from hierfast.methods.dense import DenseSweep
from hierfast.ontology import Ontology
from hierfast.ontology.matching import report_matches
from hierfast.ontology.plan import as_ids
from hierfast.ranking import as_labels, at_least, filter_pairs
from hierfast.scale.batches import map_batches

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
