"""Turns the user's truth, weights and lists of terms into a `Benchmark`."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.api.arrays import is_frame
from hierfast.api.propagate import slim_terms
from hierfast.api.truth import Predictions, closed_labels
from hierfast.errors import InputError, examples
from hierfast.io.files import is_path
from hierfast.io.term_values import read_term_values
from hierfast.labelled import places_of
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
    beside: Predictions | None = None,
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
        wanted = slim_terms(ontology, terms_of_interest, "terms_of_interest")
        of_interest = np.zeros(len(ontology), bool)
        of_interest[ontology.locate(wanted)] = True
    weights = None if ia is None else _weights(ia, ontology, beside)
    return Benchmark(ontology, labels, settings, known, of_interest, weights, n_jobs)


def _weights(ia: Any, ontology: Ontology, beside: Predictions | None) -> NDArray[np.float64]:
    """Terms without a value weigh 0."""
    given: Any = read_term_values(ia) if is_path(ia) else ia
    if is_frame(given) and given.shape[1] == 2:
        given = dict(zip(*(given[name] for name in given.columns), strict=True))
    if is_path(ia):
        ids, values = tuple(given), list(given.values())
    elif hasattr(given, "items"):
        ids, values = as_ids(given.keys()), [value for _, value in given.items()]
    else:
        columns = beside.columns_if(np.size(given)) if beside else None
        ids, values = tuple(columns or ontology.terms), given
    amounts = np.asarray(values, float)
    if amounts.shape != (len(ids),) or not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise InputError("ia needs one number from 0 up for each term: a mapping by id, or a file.")
    places = ontology.locate(ids)
    report_matches(
        ontology, ids, places, np.ones_like(places), unit="value", fate="dropped", source="IA"
    )
    weights = np.zeros(len(ontology) + 1)  # [-1] takes the unknown ids
    weights[places] = amounts
    for k in np.flatnonzero(np.bincount(places + 1)[places + 1] > 1).tolist():
        if ontology.terms[places[k]] == ids[k]:  # a term's own value wins over an old id's
            weights[places[k]] = amounts[k]
    return weights[:-1]
