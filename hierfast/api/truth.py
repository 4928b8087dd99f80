"""Turns the user's truth, weights and lists of terms into a `Benchmark`."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.api.arrays import SCORE_ROLES, is_frame, is_instance, unwrap
from hierfast.api.labelled import Given, as_annotations
from hierfast.api.propagate import propagate, slim_terms
from hierfast.errors import InputError, examples
from hierfast.io.annotations import read_annotations
from hierfast.io.files import is_path
from hierfast.io.ids import read_ids
from hierfast.io.term_values import read_term_values
from hierfast.labelled import Annotations, Labelled, places_of, sound
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology
from hierfast.ontology.matching import report_matches
from hierfast.ontology.plan import as_ids

logger = logging.getLogger(__name__)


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
        known = closed_labels(known, ontology, beside, n_jobs)
        if known.proteins and set(known.proteins).isdisjoint(labels.proteins):
            logger.warning(
                "The known terms change nothing: their proteins (%s) are not in the truth.",
                examples(known.proteins),
            )
        known = known.align(labels.proteins).values
    of_interest = None
    if terms_of_interest is not None:
        wanted: Any = terms_of_interest
        if is_path(wanted) and wanted not in ontology.slims and Path(wanted).is_file():
            wanted = read_ids(wanted)
        of_interest = np.zeros(len(ontology), bool)
        of_interest[ontology.locate(slim_terms(ontology, wanted))] = True
    weights = None if ia is None else _weights(ia, ontology, beside)
    return Benchmark(ontology, labels, settings, known, of_interest, weights, n_jobs)


def closed_labels(
    data: Any, ontology: Ontology, beside: Given | None = None, n_jobs: int | None = None
) -> Annotations:
    """A file, table or matrix of annotations, closed upwards over ``ontology.terms``."""
    if is_path(data):
        data = read_annotations(data, ontology)
    elif hasattr(data, "tocsr"):
        data = sound(data).tocsr()  # the DOK format would pass for a dict
    labels = as_annotations(data, ontology) if beside is None else _matched(data, ontology, beside)
    closed: Annotations = propagate(labels, ontology, n_jobs=n_jobs)
    return closed


def _matched(data: Any, ontology: Ontology, beside: Given) -> Annotations:
    """Ids decide where both sides have them, and position where the labels have none."""
    proteins = beside.scores.proteins
    if isinstance(data, Labelled | Mapping):
        labels, has_ids = as_annotations(data, ontology), True
    else:
        matrix = unwrap(data, ontology, SCORE_ROLES[:2])
        columns = None if matrix.terms is not None else _columns(beside, matrix.values.shape[1])
        if matrix.table is None:
            labels = as_annotations(data, ontology, columns)
        else:
            labels = as_annotations(matrix.table, ontology)
        has_ids = _are_ids(matrix.proteins)
        if matrix.proteins is not None and not has_ids and _are_ids(beside.unwrapped.proteins):
            # Shuffled or filtered rows of a pandas frame keep their numbers, which are ids then.
            has_ids = set(proteins) <= set(labels.proteins)
    if has_ids:
        if not _are_ids(beside.unwrapped.proteins) and labels.proteins != proteins:
            raise InputError(
                "The labels name their proteins but the scores do not. "
                "Name them with hierfast.Scores(values, proteins, terms), or with --proteins."
            )
        return labels
    if _is_long_frame(beside):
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


def _are_ids(rows: Any) -> bool:
    """pandas' default index holds no ids. Any other range does: it may store ids as one."""
    is_range = is_instance(rows, "pandas", "RangeIndex")
    return rows is not None and not (is_range and (rows.start, rows.step) == (0, 1))


def _is_long_frame(given: Given) -> bool:
    scores = given.scores
    return scores.is_sparse and is_frame(
        given.like(replace(scores, values=csr_array(scores.values.shape)))
    )


def _columns(beside: Given | None, width: int) -> Sequence[str] | None:
    """The scores' columns as the user gave them, if there are `width` of them."""
    if beside is None:
        return None
    columns = (beside.unwrapped.table or beside.scores).terms
    return columns if len(columns) == width else None


def _weights(ia: Any, ontology: Ontology, beside: Given | None) -> NDArray[np.float64]:
    """Terms without a value weigh 0."""
    given: Any = read_term_values(ia) if is_path(ia) else ia
    if is_frame(given) and given.shape[1] == 2:
        given = dict(zip(*(given[name] for name in given.columns), strict=True))
    if hasattr(given, "items"):
        ids, values = as_ids(term for term, _ in given.items()), [it for _, it in given.items()]
    else:
        ids, values = tuple(_columns(beside, np.size(given)) or ontology.terms), given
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
