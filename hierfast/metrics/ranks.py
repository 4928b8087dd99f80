"""How well scores rank the proteins of each term. Ties count as in scikit-learn."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array, sparray, spmatrix

from hierfast.core.checks import require_choice, require_fraction
from hierfast.core.containers import check_sparse_indices
from hierfast.errors import InputError

_BLOCK_COLUMNS = 64
_BLOCK_SCORES = 1 << 23


class Ranking(NamedTuple):
    """Three measures of a ranking. All are NaN without positives, and AUROC without negatives."""

    auroc: Any
    average_precision: Any
    precision_at_recall: Any


def rank_one(
    positives: NDArray[Any], stored: Iterable[NDArray[Any]], n_cases: int, recall: float
) -> Ranking:
    """Measure one ranking of `n_cases`, given the scores of its `positives`.

    `stored` holds the scores of positives and negatives alike, in sorted parts. The cases
    that it leaves out have the score 0.
    """
    if not len(positives):
        return Ranking(np.nan, np.nan, np.nan)
    levels, gained = np.unique(positives, return_counts=True)
    n_zeros, n_negatives = n_cases, n_cases - len(positives)
    below = not_above = np.zeros(len(levels), np.intp)
    for part in stored:
        n_zeros -= len(part)
        below = below + part.searchsorted(levels, "left")
        not_above = not_above + part.searchsorted(levels, "right")
    below, not_above = below + n_zeros * (levels > 0), not_above + n_zeros * (levels >= 0)
    hits = gained[::-1].cumsum()[::-1]
    precision = hits / (n_cases - below)
    # The Mann-Whitney statistic, from the positives' mean ranks.
    wins = gained @ ((below + not_above) / 2) - len(positives) ** 2 / 2
    return Ranking(
        wins / len(positives) / n_negatives if n_negatives else np.nan,
        gained @ precision / len(positives),
        precision[hits / len(positives) >= recall].max(),
    )


def rank_terms(
    truth: ArrayLike | sparray | spmatrix,
    scores: ArrayLike | sparray | spmatrix,
    average: Literal["macro", "micro"] | None = None,
    *,
    recall: float = 0.5,
    n_left_out: int | NDArray[Any] = 0,
) -> Ranking:
    """Measure how well the scores of each term rank its proteins, with ties as in scikit-learn.

    Parameters
    ----------
    truth, scores : array-like or sparse matrix of shape (n_proteins, n_terms)
        They are matched by position and not propagated, unlike in `Report.per_term`.
        Labels above 0 are positives.
    average : {None, "macro", "micro"}
        None gives arrays with a value for each term, "macro" their means over the terms
        for which they are defined, and "micro" ranks all pairs together.
    recall : float
        The recall that ``precision_at_recall`` must reach.
    n_left_out : int or array of shape (n_terms,)
        For sparse scores: how many of a term's unscored negatives do not count.

    Returns
    -------
    Ranking
        A named tuple of ``auroc``, ``average_precision`` and ``precision_at_recall``, the best
        precision at `recall` or more. An undefined value is NaN.

    Examples
    --------
    >>> rank_terms([[1], [0], [1]], [[0.9], [0.5], [0.5]]).auroc
    array([0.75])
    """
    require_fraction("recall", recall)
    require_choice("average", average or "macro", "macro", "micro")
    labels, values = map(_as_matrix, (truth, scores))
    if labels.shape != values.shape or values.ndim != 2:
        raise InputError(f"Give two matrices of one shape, not {labels.shape} and {values.shape}.")
    if _is_sparse(values):
        values = csc_array(values)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()  # SciPy takes repeated entries to mean their sum
    stored = values.data if _is_sparse(values) else values
    parts = np.array_split(stored, stored.size // _BLOCK_SCORES + 1)  # so that Ctrl-C gets through
    if any(np.isnan(part).any() for part in parts):
        raise InputError("The scores hold NaN. Fill in missing scores first.")
    labels = csc_array(labels > 0).tocoo()
    positives = scores_at(values, labels.row, labels.col)
    n_cases = np.broadcast_to(values.shape[0] - n_left_out, values.shape[1]).tolist()
    if average == "micro":
        return rank_one(positives, (np.sort(it, axis=None) for it in parts), sum(n_cases), recall)
    of_term = np.split(positives, np.bincount(labels.col, minlength=values.shape[1]).cumsum())
    rankings = [
        rank_one(own, [column], n, recall)
        for own, column, n in zip(of_term, _sorted_columns(values), n_cases, strict=False)
    ]
    columns = np.reshape(rankings, (-1, len(Ranking._fields))).T
    return Ranking(*(map(mean_of_defined, columns) if average else columns))


def mean_of_defined(values: NDArray[np.float64]) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def _as_matrix(matrix: Any) -> Any:
    return check_sparse_indices(matrix) if _is_sparse(matrix) else np.asarray(matrix)


def _is_sparse(matrix: object) -> bool:
    return isinstance(matrix, sparray | spmatrix)


def scores_at(scores: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """Index a dense or canonical CSC array. SciPy would scan a whole column for each pair."""
    if not _is_sparse(scores):
        return np.asarray(scores[rows, columns])
    firsts = np.arange(scores.shape[1], dtype=np.int64) * scores.shape[0]
    cells, wanted = firsts.repeat(np.diff(scores.indptr)) + scores.indices, firsts[columns] + rows
    indices = cells.searchsorted(wanted)
    found, is_stored = np.zeros(len(wanted), scores.dtype), np.append(cells, -1)[indices] == wanted
    found[is_stored] = scores.data[indices[is_stored]]
    return found


def _sorted_columns(scores: Any) -> Iterator[NDArray[Any]]:
    if _is_sparse(scores):
        yield from map(np.sort, np.split(scores.data, scores.indptr[1:-1]))
        return
    for start in range(0, scores.shape[1], _BLOCK_COLUMNS):
        block = scores[:, start : start + _BLOCK_COLUMNS].T.copy()
        block.sort()
        yield from block
