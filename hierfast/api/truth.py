"""Turns the user's truth, weights and lists of terms into a `Benchmark`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.api.arrays import is_frame, is_instance
from hierfast.api.labelled import Given, as_annotations
from hierfast.api.propagate import propagate, slim_terms
from hierfast.errors import InputError
from hierfast.io.annotations import read_annotations
from hierfast.io.term_values import read_term_values
from hierfast.labelled import Annotations, Labelled, places_of
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology
from hierfast.ontology.matching import report_matches
from hierfast.ontology.plan import as_ids


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def make_benchmark(
    truth: Any,
    ontology: Ontology,
    settings: Settings,
    beside: Given | None = None,
    *,
    ia: Any = None,
    known: Any = None,
    terms_of_interest: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> Benchmark:
    """A plain matrix of labels takes its rows and columns from the scores `beside` it."""
    labels = closed_labels(truth, ontology, beside, n_jobs)
    places_of((), labels.proteins)  # refuses a repeated id
    if known is not None:
        known = closed_labels(known, ontology, beside, n_jobs).align(labels.proteins).values
    of_interest = None
    if terms_of_interest is not None:
        of_interest = np.zeros(len(ontology), bool)
        of_interest[ontology.locate(slim_terms(ontology, terms_of_interest))] = True
    weights = None if ia is None else _weights(ia, ontology, beside)
    return Benchmark(ontology, labels, settings, known, of_interest, weights, n_jobs)


def closed_labels(
    data: Any, ontology: Ontology, beside: Given | None = None, n_jobs: int | None = None
) -> Annotations:
    """A file, table or matrix of annotations, closed upwards over ``ontology.terms``."""
    if is_path(data):
        data = read_annotations(data, ontology)
    if isinstance(data, Labelled | dict) or is_frame(data) or beside is None:
        labels = as_annotations(data, ontology)
        numbered = is_instance(getattr(data, "index", None), "pandas", "RangeIndex")
        by_position = (
            numbered and len(labels.proteins) == len(data) and labels.proteins[:1] == ("0",)
        )
    else:
        columns = beside.scores.terms
        labels = as_annotations(
            data, ontology, columns if np.shape(data)[-1:] == (len(columns),) else None
        )
        by_position = True
    if beside is not None and by_position:
        if len(labels.proteins) != len(beside.scores.proteins):
            raise InputError(
                f"The scores have {len(beside.scores.proteins):,} rows and the labels "
                f"{len(labels.proteins):,}. Without protein ids, rows must match one to one."
            )
        labels = replace(labels, proteins=beside.scores.proteins)
    elif beside is not None and not beside.named and labels.proteins != beside.scores.proteins:
        raise InputError(
            "The labels name their proteins but the scores do not. "
            "Name them with hierfast.Scores(values, proteins, terms), or with --proteins."
        )
    closed: Annotations = propagate(labels, ontology, n_jobs=n_jobs)
    return closed


def _weights(ia: Any, ontology: Ontology, beside: Given | None) -> NDArray[np.float64]:
    """Terms without a value weigh 0."""
    given: Any = read_term_values(ia) if is_path(ia) else ia
    if hasattr(given, "items"):
        ids, values = as_ids(term for term, _ in given.items()), [it for _, it in given.items()]
    else:
        fits_columns = beside is not None and len(given) == len(beside.scores.terms)
        ids, values = (
            tuple(beside.scores.terms) if beside and fits_columns else ontology.terms,
            given,
        )
    amounts = np.asarray(values, float)
    if amounts.shape != (len(ids),) or not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise InputError("ia needs one number from 0 up for each term: a mapping by id, or a file.")
    places = ontology.locate(ids)
    report_matches(
        ontology, ids, places, np.ones_like(places), unit="value", fate="dropped", source="IA"
    )
    # A term's own value comes last, so that it wins over an old id's.
    order = np.argsort(
        [ontology.terms[at] == term for at, term in zip(places.tolist(), ids, strict=True)],
        kind="stable",
    )
    weights = np.zeros(len(ontology) + 1)
    weights[places[order]] = amounts[order]
    return weights[:-1]
