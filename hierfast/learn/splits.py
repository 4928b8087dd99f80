"""Folds that share out every term, however rare."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from hierfast.errors import InputError
from hierfast.learn.groups import group_numbers, totals
from hierfast.learn.labels import label_matrix
from hierfast.learn.parameters import require_count
from hierfast.learn.rows import matched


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
