"""Orders and filters the stored pairs of each row of a sparse matrix."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.pairs import rank, trim
from hierfast.core.batches import concat, row_slices
from hierfast.core.checks import require_count
from hierfast.core.containers import Scores, as_floats, refuse_negative
from hierfast.core.parallel import count_threads, spread
from hierfast.errors import InputError
from hierfast.ontology import Ontology
from hierfast.ontology.relation import Indices

_CHUNK_PAIRS = 1 << 17


def filter_pairs(matrix: Any, kept: NDArray[np.bool_]) -> csr_array:
    """The stored pairs of a CSR `matrix` that are `kept`, in the same order."""
    positions = np.flatnonzero(kept)
    indptr = np.searchsorted(positions, matrix.indptr).astype(matrix.indptr.dtype)
    return csr_array(
        (matrix.data.take(positions), matrix.indices.take(positions), indptr), matrix.shape
    )


def as_labels(matrix: Any) -> csr_array:
    """True for each stored pair. Unlike ``astype``, it does not stop to sort the rows."""
    return csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)


def at_least(scores: Scores, threshold: float = 0) -> Scores:
    """The pairs that reach `threshold`, compared in the scores' dtype, and are not 0."""
    if not isinstance(threshold, Real) or np.isnan(threshold):
        raise InputError(f"The threshold is {threshold!r}. Give a number.")
    matrix = scores.values
    if scores.is_sparse:
        kept = _reaches(as_floats(matrix.data), threshold)
        return replace(scores, values=matrix if kept.all() else filter_pairs(matrix, kept))
    parts = [
        _dense_at_least(matrix[rows], threshold) for rows in row_slices(len(matrix), matrix.size)
    ]
    return replace(scores, values=concat(parts, len(matrix)))


def _dense_at_least(dense: NDArray[Any], threshold: float) -> csr_array:
    kept = _reaches(dense := as_floats(dense), threshold)
    indptr = np.append(0, np.count_nonzero(kept, axis=1).cumsum())
    columns = np.broadcast_to(np.arange(dense.shape[1], dtype=np.int32), dense.shape)
    return csr_array((dense[kept], columns[kept], indptr), dense.shape)


def _reaches(values: NDArray[Any], threshold: float) -> Any:
    return ~(values < values.dtype.type(threshold)) & (values != 0) if threshold else values != 0


def sort_by_score(scores: Scores, ontology: Ontology | None, n_jobs: int | None = None) -> Scores:
    """Sparse `scores` with each protein's pairs best first, and ancestors first among ties.

    Such a list leaves out the terms that score 0, so no score may be lower.
    """
    refuse_negative(scores)
    matrix, precedence = scores.values, _precedence(scores, ontology)
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    data = matrix.data.astype(np.promote_types(matrix.dtype, np.float32))

    def sort(start: int, stop: int) -> None:
        rank(indptr[start : stop + 1], indices, data, precedence)

    chunk = _CHUNK_PAIRS * len(scores.proteins) // (len(data) + 1) + 1
    spread(lambda: sort, len(scores.proteins), chunk, count_threads(n_jobs))
    return replace(scores, values=csr_array((data, indices, matrix.indptr), matrix.shape))


def top_terms(
    scores: Scores, ontology: Ontology, k: int, *, per_aspect: bool, n_jobs: int | None = None
) -> Scores:
    """Each protein's `k` best pairs, ranked. Consistent scores stay consistent."""
    require_count("top", k)
    listed = scores if scores.is_sparse else at_least(scores)
    return sort_by_score(keep_top(listed, ontology, k, per_aspect=per_aspect), ontology, n_jobs)


def keep_top(
    scores: Scores, ontology: Ontology, k: int | None, *, per_aspect: bool, floor: float = -np.inf
) -> Scores:
    """Of the sparse `scores` from `floor` up, each protein's `k` best, in the order they had."""
    matrix, (aspects, groups) = scores.values, ontology.aspect_codes
    if not per_aspect:
        groups = np.zeros(len(scores.terms), np.int32)
    elif scores.terms is not ontology.terms:
        groups = np.append(groups, np.int32(len(aspects)))[ontology.locate(scores.terms)]
    data, indices, indptr = trim(
        matrix.indptr.astype(np.int64),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(as_floats(matrix.data)),
        _precedence(scores, ontology),
        groups,
        floor,
        min(k or matrix.nnz, matrix.nnz),
    )
    kept = csr_array((data, indices, indptr.astype(matrix.indptr.dtype)), matrix.shape)
    return replace(scores, values=kept)


def _precedence(scores: Scores, ontology: Ontology | None) -> Indices:
    """Each column's rank among ties: the ontology's order, which has ancestors first."""
    precedence = np.arange(len(scores.terms), dtype=np.int32)
    if ontology is not None and scores.terms is not ontology.terms:
        positions = np.where((found := ontology.locate(scores.terms)) < 0, len(ontology), found)
        precedence[np.argsort(positions, kind="stable")] = precedence.copy()
    return precedence


def row_indices(matrix: Any) -> NDArray[np.intp]:
    """The row of each stored pair of a CSR `matrix`."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_values(matrix: Any, values: NDArray[Any]) -> Any:
    """The stored pairs of a CSR `matrix`, with other `values`."""
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def top_k_per_row(matrix: Any, k: int) -> Any:
    """The `k` largest pairs of each row, stored from the largest down; ties go by column."""
    indices, values = matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
    precedence = np.arange(matrix.shape[1], dtype=np.int32)
    rank(matrix.indptr.astype(np.int64), indices, values, precedence)
    ordered = csr_array((values, indices, matrix.indptr), matrix.shape)
    return filter_pairs(ordered, np.arange(len(values)) - matrix.indptr[row_indices(matrix)] < k)


def row_fractions(matrix: Any) -> Any:
    """Each stored pair over the sum of its row."""
    rows = row_indices(matrix)
    return with_values(matrix, matrix.data / np.bincount(rows, matrix.data)[rows])


def fractions_of_max(matrix: Any) -> Any:
    """Each stored pair over the largest of its row."""
    rows, largest = row_indices(matrix), np.zeros(matrix.shape[0], matrix.dtype)
    np.maximum.at(largest, rows, matrix.data)
    return with_values(matrix, matrix.data / largest[rows])


def first_values(matrix: Any) -> NDArray[Any]:
    """The first stored value of each row, or 0."""
    return np.where(np.diff(matrix.indptr), np.append(matrix.data, 0)[matrix.indptr[:-1]], 0)


def values_at(matrix: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """The values of a CSR `matrix` at these pairs."""
    if not len(rows):
        return np.empty(0, matrix.dtype)
    sorted_matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    return np.asarray(sorted_matrix[rows, columns])
