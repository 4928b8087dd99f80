"""Folds that keep related proteins together, and scores from models that never saw them."""

from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.checks import require_count
from hierfast.core.containers import Floats, Positions
from hierfast.errors import InputError
from hierfast.learn.base import label_matrix, matched, rows_of

Folds = list[tuple[Positions, Positions]]


def group_numbers(groups: Any, n_proteins: int) -> Positions:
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


def distinct_rows(matrix: Any) -> tuple[Positions, Positions]:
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


def totals(labels: Any, groups: Positions) -> Any:
    """How many proteins of each group have each term, as CSR."""
    return csr_array((np.ones(len(groups), np.int32), (groups, np.arange(len(groups))))) @ labels


def some_groups(groups: Positions, n_proteins: int, random: Any) -> NDArray[np.bool_]:
    """Marks about `n_proteins` proteins, in whole groups drawn at random.

    A group of more than that is drawn only if it is the smallest.
    """
    sizes = np.bincount(groups)
    order = random.permutation(len(sizes))
    order = order[sizes[order] <= max(n_proteins, sizes.min())]
    return np.isin(groups, order[sizes[order].cumsum() - sizes[order] < n_proteins])


def whole_groups(groups: Positions, size: int) -> list[Positions]:
    """The proteins in blocks of about `size`, none of which splits a group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    block = ((sizes.cumsum() - sizes) // size)[groups[order]]
    return np.split(order, np.flatnonzero(np.diff(block)) + 1)


class MultilabelStratifiedKFold(BaseCrossValidator):
    """K folds with about the same share of each term, by iterative stratification.

    The term with the fewest proteins left is dealt first. Each of them goes to the fold
    that has the fewest of that term, or on a tie the smallest. Sechidis et al. (2011).

    ``split(X, Y, groups)`` takes dense or sparse labels. Proteins of one group, such as a
    sequence cluster, stay in one fold.

    Parameters
    ----------
    n_splits : int
    shuffle : bool
        Whether a term's proteins are dealt in random order, or in that of the rows.
    random_state : int, RandomState or None

    Examples
    --------
    >>> Y = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> [test for _, test in MultilabelStratifiedKFold(2, shuffle=False).split(Y, Y)]
    [array([0, 2]), array([1, 3])]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Any = 0) -> None:
        require_count("n_splits", n_splits, 2)
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_masks(self, X: Any, y: Any, groups: Any) -> Iterator[NDArray[np.bool_]]:
        if y is None:
            raise InputError("Stratified folds need the labels. Call split(X, Y).")
        labels = label_matrix(matched(y, X))
        group = group_numbers(matched(groups, X, Y=y), labels.shape[0])
        if (n_groups := group.max() + 1) < self.n_splits:
            unit = "proteins" if groups is None else "groups"
            raise InputError(f"{n_groups} {unit} cannot fill {self.n_splits} folds. Ask for fewer.")
        if self.shuffle:
            group = check_random_state(self.random_state).permutation(n_groups)[group]
        # Large groups go first, so that small ones can even out what they leave.
        group = np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]
        folds = _deal(totals(labels, group), np.bincount(group), self.n_splits)[group]
        return (folds == fold for fold in range(self.n_splits))


def _deal(counts: Any, sizes: NDArray[np.intp], n_folds: int) -> NDArray[np.intp]:
    """The fold of each group, given its size and its number of proteins with each term."""
    by_term, left = counts.tocsc(), counts.sum(axis=0)
    held, filled = np.zeros((n_folds, len(left)), np.int64), np.zeros(n_folds, np.int64)
    folds = np.full(len(sizes), -1)
    while len(waiting := np.flatnonzero(left)):
        term = waiting[left[waiting].argmin()]
        groups = by_term.indices[by_term.indptr[term] : by_term.indptr[term + 1]]
        for group in groups[folds[groups] < 0].tolist():
            fold = folds[group] = np.lexsort((filled, held[:, term]))[0]
            own = slice(counts.indptr[group], counts.indptr[group + 1])
            held[fold][counts.indices[own]] += counts.data[own]
            left[counts.indices[own]] -= counts.data[own]
            filled[fold] += sizes[group]
    for group in np.flatnonzero(folds < 0).tolist():
        fold = folds[group] = filled.argmin()
        filled[fold] += sizes[group]
    return folds


def make_folds(cv: Any, X: Any, Y: Any, groups: Any = None, random_state: Any = 0) -> Folds:
    """Training and held-out rows, such that each protein is held out once, with its group.

    `cv` is a number of stratified folds, a splitter, or a list of pairs of rows.
    """
    labels = label_matrix(Y)
    if isinstance(cv, Integral):
        cv = MultilabelStratifiedKFold(int(cv), random_state=random_state)
    if hasattr(cv, "get_n_splits"):
        cv = cv.split(X, labels, groups)
    elif not isinstance(cv, list | tuple):
        raise InputError(f"cv is {cv!r:.60}. Give a number of folds, a splitter, or a list.")
    rows = np.arange(labels.shape[0])
    folds = [(rows[train], rows[test]) for train, test in cv]
    held_out = np.sort(np.concatenate([rows[:0], *(test for _, test in folds)]))
    if not np.array_equal(held_out, rows) or any(np.isin(*fold).any() for fold in folds):
        raise InputError("cv must hold each protein out exactly once. Use K folds.")
    numbers = group_numbers(groups, len(rows))
    if any(np.isin(numbers[test], numbers[train]).any() for train, test in folds):
        raise InputError("cv splits a group. Give a number of folds, or GroupKFold.")
    return folds


def gather(scores_of: Callable[[Positions, Positions], Any], folds: Folds) -> Floats:
    """``scores_of(train, test)`` for each fold, put together in the proteins' order."""
    result = np.empty(0, np.float32)
    for train, test in folds:
        scores = scores_of(train, test)
        if not result.size:
            result = np.empty((sum(len(rows) for _, rows in folds), *scores.shape[1:]), np.float32)
        result[test] = scores
    return result


def out_of_fold(
    estimator: Any, X: Any, Y: Any, cv: Any = 5, *, groups: Any = None, random_state: Any = 0
) -> Floats:
    """Each protein's ``predict_proba`` from a clone of `estimator` fitted on the other folds.

    Parameters
    ----------
    estimator : a classifier whose probabilities have shape (n_proteins, n_terms)
    X, Y : as it takes them. A precomputed kernel is cut on both axes.
    cv : int, splitter or list of (train, test) rows
    groups : array of shape (n_proteins,), optional
        Proteins of one group stay in one fold.
    random_state : int, RandomState or None
    """
    is_kernel = get_tags(estimator).input_tags.pairwise
    Y = matched(Y, X, estimator)
    groups = matched(groups, X, estimator, Y=Y)

    def scores_of(train: Positions, test: Positions) -> Any:
        columns = train if is_kernel else None
        model = clone(estimator).fit(rows_of(X, train, columns), rows_of(Y, train))
        return model.predict_proba(rows_of(X, test, columns))

    return gather(scores_of, make_folds(cv, X, Y, groups, random_state))


class OutOfFold(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """A classifier as a pipeline step that passes on its scores.

    While the pipeline is fitted, those are the scores of `out_of_fold`, so that the next
    step learns from scores like the ones it will get.
    """

    def __init__(self, estimator: Any, *, cv: Any = 5, random_state: Any = 0) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, Y: Any) -> Self:
        self.estimator_ = clone(self.estimator).fit(X, Y)
        return self

    def fit_transform(self, X: Any, Y: Any, groups: Any = None) -> Floats:
        self.fit(X, Y)
        return out_of_fold(
            self.estimator, X, Y, self.cv, groups=groups, random_state=self.random_state
        )

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
