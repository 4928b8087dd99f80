"""Row-wise work on CSR matrices, which leaves their stored pairs in their order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.pairs import rank
from hierfast.ranking import filter_pairs


def owners(matrix: Any) -> NDArray[np.intp]:
    """The row of each stored pair of a CSR `matrix`."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_values(matrix: Any, values: NDArray[Any]) -> Any:
    """The stored pairs of a CSR `matrix`, with other `values`."""
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def strongest(matrix: Any, k: int) -> Any:
    """The `k` largest pairs of each row, stored from the largest down; ties go by column."""
    indices, values = matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
    precedence = np.arange(matrix.shape[1], dtype=np.int32)
    rank(matrix.indptr.astype(np.int64), indices, values, precedence)
    ranked = csr_array((values, indices, matrix.indptr), matrix.shape)
    return filter_pairs(ranked, np.arange(len(values)) - matrix.indptr[owners(matrix)] < k)


def shares(matrix: Any) -> Any:
    """Each stored pair over the sum of its row."""
    rows = owners(matrix)
    return with_values(matrix, matrix.data / np.bincount(rows, matrix.data)[rows])


def relative(matrix: Any) -> Any:
    """Each stored pair over the largest of its row."""
    rows, largest = owners(matrix), np.zeros(matrix.shape[0], matrix.dtype)
    np.maximum.at(largest, rows, matrix.data)
    return with_values(matrix, matrix.data / largest[rows])


def firsts(matrix: Any) -> NDArray[Any]:
    """The first stored value of each row, or 0."""
    return np.where(np.diff(matrix.indptr), np.append(matrix.data, 0)[matrix.indptr[:-1]], 0)


def values_at(matrix: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """The values of a CSR `matrix` at these pairs."""
    if not len(rows):
        return np.empty(0, matrix.dtype)
    sorted_matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    return np.asarray(sorted_matrix[rows, columns])
