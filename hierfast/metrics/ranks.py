"""How well scores rank the proteins of each term. Ties count as in scikit-learn."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, sparray, spmatrix

from hierfast.errors import InputError
from hierfast.labelled import sound
from hierfast.methods.method import require_choice, require_fraction

Average = Literal["macro", "micro"] | None

_BLOCK_COLUMNS = 64


class Ranking(NamedTuple):
    """NaN where a measure is undefined: without positives, or AUROC without negatives."""

    auroc: Any
    average_precision: Any
    precision_at_recall: Any


def rank_one(positives: NDArray[Any], stored: NDArray[Any], n_cases: int, recall: float) -> Ranking:
    """From the scores of the `positives`, and those of all cases in ascending order.

    Cases beyond the `stored` ones score 0.
    """
    if not len(positives):
        return Ranking(np.nan, np.nan, np.nan)
    levels, gained = np.unique(positives, return_counts=True)
    n_zeros, n_negatives = n_cases - len(stored), n_cases - len(positives)
    below = stored.searchsorted(levels, "left") + n_zeros * (levels > 0)
    not_above = stored.searchsorted(levels, "right") + n_zeros * (levels >= 0)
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
    truth: Any, scores: Any, average: Average = None, *, recall: float = 0.5, n_left_out: Any = 0
) -> Ranking:
    """AUROC, average precision, and the best precision that reaches `recall`.

    Parameters
    ----------
    truth, scores : arrays or sparse arrays of shape (n_proteins, n_terms)
        Taken as they are, by position; `Report.per_term` propagates them first.
        Labels above 0 are positives.
    average : {None, "macro", "micro"}
        None gives arrays with a value for each term, "macro" their means over the terms
        for which they are defined, and "micro" ranks all pairs together.
    recall : float
    n_left_out : int or array of shape (n_terms,)
        For sparse scores: how many of a term's unscored negatives do not count.

    Examples
    --------
    >>> rank_terms([[1], [0], [1]], [[0.9], [0.5], [0.5]]).auroc
    array([0.75])
    """
    require_fraction("recall", recall)
    require_choice("average", average or "macro", "macro", "micro")
    truth, scores = (sound(m) if _is_sparse(m) else np.asarray(m) for m in (truth, scores))
    if truth.shape != scores.shape or scores.ndim != 2:
        raise InputError(f"Give two matrices of one shape, not {truth.shape} and {scores.shape}.")
    if _is_sparse(scores):
        scores = csc_array(scores)
        if not scores.has_canonical_format:
            scores = scores.copy()
            scores.sum_duplicates()  # what SciPy takes repeated entries to mean
    stored = scores.data if _is_sparse(scores) else scores
    if stored.size and np.isnan(stored.min()):
        raise InputError("The scores hold NaN. Fill in missing scores first.")
    labels = csc_array(truth > 0).tocoo()
    positives = _at(scores, labels.row, labels.col)
    n_cases = np.broadcast_to(scores.shape[0] - n_left_out, scores.shape[1]).tolist()
    if average == "micro":
        return rank_one(positives, np.sort(stored, axis=None), sum(n_cases), recall)
    of_term = np.split(positives, np.bincount(labels.col, minlength=scores.shape[1]).cumsum())
    rankings = [
        rank_one(own, column, n, recall)
        for own, column, n in zip(of_term, _sorted_columns(scores), n_cases, strict=False)
    ]
    columns = np.reshape(rankings, (-1, len(Ranking._fields))).T
    return Ranking(*(map(mean_of_defined, columns) if average else columns))


def mean_of_defined(values: NDArray[np.float64]) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def _is_sparse(matrix: object) -> bool:
    return isinstance(matrix, sparray | spmatrix)


def _at(scores: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(scores[rows, columns]) if len(rows) else np.empty(0)


def _sorted_columns(scores: Any) -> Iterator[NDArray[Any]]:
    if _is_sparse(scores):
        yield from map(np.sort, np.split(scores.data, scores.indptr[1:-1]))
        return
    for start in range(0, scores.shape[1], _BLOCK_COLUMNS):
        block = scores[:, start : start + _BLOCK_COLUMNS].T.copy()
        block.sort()
        yield from block
