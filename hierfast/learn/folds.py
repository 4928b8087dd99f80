"""Scores for each training protein from a model that never saw it."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.labelled import Places
from hierfast.learn.base import Floats
from hierfast.learn.groups import group_numbers
from hierfast.learn.labels import label_matrix
from hierfast.learn.rows import matched, rows_of
from hierfast.learn.splits import MultilabelStratifiedKFold

Folds = list[tuple[Places, Places]]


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


def gather(scores_of: Callable[[Places, Places], Any], folds: Folds) -> Floats:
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

    def scores_of(train: Places, test: Places) -> Any:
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
