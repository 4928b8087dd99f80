"""Related proteins, which are held out together. Each has its group's number, from 0 up."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from hierfast.errors import InputError
from hierfast.labelled import Places


def group_numbers(groups: Any, n_proteins: int) -> Places:
    """A user's `groups`, checked and numbered. Without any, each protein is its own."""
    if groups is None:
        return np.arange(n_proteins)
    if np.shape(groups) != (n_proteins,):
        raise InputError(
            f"groups has shape {np.shape(groups)}. Give an id for each of {n_proteins:,} proteins, "
            "in a list, an array or a pandas Series."
        )
    try:
        ids, numbers = np.unique(groups, return_inverse=True)
    except TypeError:  # None or NaN among text
        ids = np.array([np.nan])
    if (ids != ids).any():
        raise InputError("Some proteins have no group. Give each of those an id of its own.")
    if len(ids) == 1:
        raise InputError("1 group leaves nothing to hold out. Give more groups, or none.")
    return numbers


def distinct_rows(matrix: Any) -> tuple[Places, Places]:
    """The first of each set of equal rows, and each row's place among those."""
    rows = _stored_rows(matrix) if issparse(matrix) else (row.tobytes() for row in matrix)
    first: dict[bytes, int] = {}
    firsts = [first.setdefault(blake2b(row).digest(), place) for place, row in enumerate(rows)]
    return np.unique(firsts, return_inverse=True)


def _stored_rows(matrix: Any) -> Iterator[bytes]:
    matrix = csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for start, stop in pairwise(matrix.indptr):
        yield matrix.indices[start:stop].tobytes() + matrix.data[start:stop].tobytes()


def totals(labels: Any, groups: Places) -> Any:
    """How many proteins of each group have each term, as CSR."""
    return csr_array((np.ones(len(groups), np.int32), (groups, np.arange(len(groups))))) @ labels


def some_groups(groups: Places, n_proteins: int, random: Any) -> NDArray[np.bool_]:
    """Marks about `n_proteins` proteins, in whole groups drawn at random.

    A group of more than that is drawn only if it is the smallest.
    """
    sizes = np.bincount(groups)
    order = random.permutation(len(sizes))
    order = order[sizes[order] <= max(n_proteins, sizes.min())]
    return np.isin(groups, order[sizes[order].cumsum() - sizes[order] < n_proteins])


def whole_groups(groups: Places, size: int) -> list[Places]:
    """The proteins in blocks of about `size`, none of which splits a group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    block = ((sizes.cumsum() - sizes) // size)[groups[order]]
    return np.split(order, np.flatnonzero(np.diff(block)) + 1)
