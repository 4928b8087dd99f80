"""Follows the hierarchy: up to every ancestor, and down to the most specific terms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hierfast.core.containers import Mask, Scores, TermMatrixT, expand_to_ontology
from hierfast.core.ranking import as_labels, at_least, filter_pairs
from hierfast.core.sweep import Job, Operation, Sweep
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True)
class _Highest(Operation):
    any_range = True

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.BottomUp()]


@dataclass(frozen=True)
class _MostSpecific(Operation):
    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.MostSpecific()]


def propagate_matrix(
    matrix: Any,
    ontology: Ontology,
    terms: Iterable[str] | None = None,
    *,
    proteins: Sequence[Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Give each term of a dense or CSR `matrix` the highest label or score at or below it.

    The dtype stays. The columns of a sparse row come in no particular order.
    """
    is_labels = hasattr(matrix, "indptr") and matrix.dtype == bool
    if is_labels and not matrix.data.all():
        matrix = filter_pairs(matrix, matrix.data)
    sweep = Sweep(matrix, ontology, terms, proteins=proteins, absent="zero", n_jobs=n_jobs)
    if is_labels:
        return sweep.with_ancestors()
    result = sweep.apply(_Highest())
    return result if result.dtype == matrix.dtype else result.astype(matrix.dtype)


def propagate_to_ontology(
    data: TermMatrixT, ontology: Ontology, n_jobs: int | None = None
) -> TermMatrixT:
    """Propagate `data` into a sparse matrix over all terms. Unknown columns go unreported."""
    if not data.is_sparse:
        values = at_least(Scores(data.values, data.proteins, data.terms)).values
        data = replace(data, values=as_labels(values) if data.values.dtype == bool else values)
    data = expand_to_ontology(data, ontology, report=False)
    values = propagate_matrix(data.values, ontology, proteins=data.proteins, n_jobs=n_jobs)
    return replace(data, values=values)


def most_specific(
    matrix: Any,
    ontology: Ontology,
    terms: Iterable[str] | None = None,
    *,
    proteins: Sequence[Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Keep the scores of `matrix`, from 0 to 1, whose terms have no descendant above 0."""
    sweep = Sweep(matrix, ontology, terms, proteins=proteins, absent="zero", n_jobs=n_jobs)
    return sweep.apply(_MostSpecific())


def annotated_aspects(labels: Any, ontology: Ontology) -> Mask:
    """For each protein and aspect, whether the boolean `labels` over all terms have any."""
    aspects, codes = ontology.aspect_codes
    return np.asarray(labels @ (codes[:, None] == np.arange(len(aspects))))


def is_sole_root(ontology: Ontology) -> Mask:
    """Whether each term is its aspect's only root, and so says nothing about a protein."""
    codes, is_root = ontology.aspect_codes[1], ontology.depths == 0
    return np.asarray(is_root & (np.bincount(codes, is_root)[codes] == 1))
