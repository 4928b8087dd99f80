"""Propagates annotations and scores up the hierarchy, and maps them to slims."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np

from hierfast.core.containers import (
    Annotations,
    Scores,
    TermMatrix,
    check_sparse_indices,
    is_lazy,
    map_batches,
    refuse_negative,
)
from hierfast.core.files import FilePath, is_path, label, suffix
from hierfast.core.propagation import propagate_matrix, propagate_to_ontology
from hierfast.core.protein_ids import report_unmatched
from hierfast.errors import InputError, choices
from hierfast.io.ids import read_ids
from hierfast.io.ontologies import read_ontology
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import as_ids
from hierfast.transforms.inputs import (
    Input,
    LabelsLike,
    Numbers,
    SameKind,
    as_annotations,
    as_input,
    is_dict_of_terms,
    is_pair_frame,
    unwrap,
)
from hierfast.transforms.reconcile import reconcile

Slim = FilePath | Ontology | Iterable[str]


def propagate(
    annotations: SameKind | Numbers | Mapping[str, Iterable[str]],
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> SameKind:
    """Give each protein all the ancestors of its terms.

    Parameters
    ----------
    annotations : Annotations, data frame, matrix or dict
        A data frame lists proteins and terms, and its rows with the label 0 are left out.
        A dict gives each protein's terms. Scores are raised as by the method ``"max"``.
    ontology : Ontology
        The hierarchy of the terms.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.

    Returns
    -------
    Annotations, data frame or matrix
        The kind and dtype that was given. A dict gives `Annotations`.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> propagate([False, True, False], toy)
    array([ True,  True, False])
    """
    data = as_annotations(annotations, ontology) if is_dict_of_terms(annotations) else annotations
    given = unwrap(data, ontology, labels=True).with_terms(ontology, terms)
    if is_lazy(given.values):
        lazy = reconcile(given.values, ontology, "max", terms=given.terms, n_jobs=n_jobs)
        return cast(SameKind, given.wrap(lazy.astype(given.values.dtype)))
    values = propagate_matrix(
        given.values, ontology, given.terms, proteins=given.proteins, n_jobs=n_jobs
    )
    return cast(SameKind, given.wrap(values))


def to_slim(
    data: LabelsLike,
    ontology: Ontology,
    slim: Slim,
    *,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> Scores | Annotations:
    """Give each term of a slim the best score at or below it, and drop the other terms.

    The proteins that reach no term of the slim are counted in a warning.

    Parameters
    ----------
    data : array-like, data frame, Scores, Annotations or dict
        Scores as `reconcile` takes them, or annotations as `propagate` does.
    ontology : Ontology
        The hierarchy of the terms.
    slim : list of str, Ontology, path or str
        The slim's terms, a file of them, or the name of a subset in the OBO file.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.

    Returns
    -------
    Annotations or Scores
        `Annotations` for annotations, and otherwise `Scores`, which are dense if `data` was.
    """
    kept = slim if isinstance(slim, _PreparedSlim) else slim_terms(ontology, slim)

    def slimmed(batch: Scores) -> Any:
        refuse_negative(batch)
        values = propagate_to_ontology(batch, ontology, n_jobs).align(terms=kept).values
        return values if batch.is_sparse else values.toarray()

    result: Scores | Annotations
    if isinstance(data, Annotations) or is_dict_of_terms(data) or is_pair_frame(data):
        labels = propagate_to_ontology(as_annotations(data, ontology), ontology, n_jobs)
        result = labels.align(terms=kept)
    else:
        scores = as_input(data, ontology, terms).scores
        result = Scores(map_batches(slimmed, scores), scores.proteins, kept)
    if kept is not slim:
        outside = compress(result.proteins, result.values.sum(axis=1) == 0)
        report_unmatched(list(outside), "reached no slim term")
    return result


class _PreparedSlim(tuple[str, ...]):
    """A slim that was checked once for many batches. Their caller reports on all together."""


def slim_terms(ontology: Ontology, slim: Slim, source: str = "The slim") -> tuple[str, ...]:
    """The live terms of `slim`, in the ontology's order. Messages call a list `source`."""
    listed: Any = slim
    if isinstance(slim, str) and slim in ontology.slims:
        listed = ontology.slims[slim]
    elif is_path(slim):
        if not Path(slim).exists():
            known = choices(slim, ontology.slims) if ontology.slims else "Give a list of term ids."
            raise InputError(f"{slim} is neither a file nor a slim of the ontology. {known}")
        source, listed = label(slim), (read_ontology if suffix(slim) == ".obo" else read_ids)(slim)
    if not (ids := as_ids(listed)):
        raise InputError(f"{source} lists no terms. Give the id of each.")
    positions = ontology.locate(ids)
    report_matches(
        ontology,
        ids,
        positions,
        np.ones_like(positions),
        unit="term",
        action="dropped",
        source=source,
    )
    return _PreparedSlim(ontology.terms[at] for at in np.unique(positions[positions >= 0]))


def read_truth(
    data: Any, ontology: Ontology, beside: Input | None = None, n_jobs: int | None = None
) -> Annotations:
    """A file, table or matrix of annotations, propagated over ``ontology.terms``."""
    if is_path(data):
        from hierfast.io.annotations import read_annotations  # which loads Polars

        data = read_annotations(data, ontology)
    elif hasattr(data, "tocsr"):
        data = check_sparse_indices(data).tocsr()  # the DOK format would pass for a dict
    labels = (
        as_annotations(data, ontology) if beside is None else _labels_beside(data, ontology, beside)
    )
    return propagate_to_ontology(labels, ontology, n_jobs)


def _labels_beside(data: Any, ontology: Ontology, beside: Input) -> Annotations:
    """Ids decide where both sides have them, and position where the labels have none."""
    proteins = beside.scores.proteins
    if isinstance(data, TermMatrix | Mapping):
        labels, has_ids = as_annotations(data, ontology), True
    else:
        matrix = unwrap(data, ontology, labels=True)
        columns = beside.terms_if(matrix.values.shape[1]) if matrix.terms is None else None
        labels = as_annotations(matrix.table or data, ontology, columns)
        has_ids = matrix.has_protein_ids
        if matrix.proteins is not None and not has_ids and beside.has_protein_ids:
            # Shuffled or filtered rows of a pandas frame keep their numbers, which are ids then.
            has_ids = set(proteins) <= set(labels.proteins)
    if has_ids:
        if not beside.has_protein_ids and labels.proteins != proteins:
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
