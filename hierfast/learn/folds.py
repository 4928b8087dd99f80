"""Stratified folds and out-of-fold scores, in scikit-learn's interface."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.checks import require_count
from hierfast.core.containers import Floats, Mask, Matrix, Positions
from hierfast.core.folds import (
    CrossValidator,
    Folds,
    Seed,
    cross_predict,
    distinct_rows,  # noqa: F401
    group_batches,
    group_numbers,  # noqa: F401
    group_sums,
    make_folds,
    sample_groups,
)
from hierfast.errors import InputError
from hierfast.learn.base import Labels, MatrixLike, align_rows, label_matrix, take_rows

# Old names, until their callers import the new ones from core.folds.
totals, some_groups, whole_groups, gather = group_sums, sample_groups, group_batches, cross_predict


class MultilabelStratifiedKFold(BaseCrossValidator):
    """K folds with about the same fraction of each term, by iterative stratification.

    The term with the fewest unassigned proteins goes first. Each of its proteins joins the
    fold that has the fewest of that term, or on a tie the smallest (Sechidis et al., 2011).

    ``split(X, Y, groups)`` takes dense or sparse labels. Proteins of one group, such as a
    sequence cluster, stay in one fold.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    shuffle : bool
        Whether a term's proteins are assigned in random order, or in that of the rows.
    random_state : int, RandomState or None
        The seed of that order.

    Examples
    --------
    >>> Y = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> [test for _, test in MultilabelStratifiedKFold(2, shuffle=False).split(Y, Y)]
    [array([0, 2]), array([1, 3])]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Seed = 0) -> None:
        require_count("n_splits", n_splits, 2)
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        int
            The parameter `n_splits`.
        """
        return self.n_splits

    def _iter_test_masks(self, X: Any, y: Any, groups: Any) -> Iterator[Mask]:
        if y is None:
            raise InputError("Stratified folds need the labels. Call split(X, Y).")
        labels, groups = label_matrix(align_rows(y, X)), align_rows(groups, X, Y=y)
        folds = Folds.stratified(
            labels, self.n_splits, groups, self.random_state, shuffle=self.shuffle
        )
        return (folds.of_row == fold for fold in range(self.n_splits))


def out_of_fold(
    estimator: BaseEstimator,
    X: MatrixLike,
    Y: Labels,
    cv: CrossValidator = 5,
    *,
    groups: ArrayLike | None = None,
    random_state: Seed = 0,
) -> Floats:
    """Score each protein with a clone of `estimator` that was fitted on the other folds.

    Parameters
    ----------
    estimator : classifier
        Its ``predict_proba`` must give one column for each term.
    X, Y : array-like or sparse matrix
        The features and labels, as `estimator` takes them. A precomputed kernel is cut on
        both axes.
    cv : int, splitter or list of (train, test) rows
        The folds. A number gives stratified ones.
    groups : array-like of shape (n_proteins,), optional
        Proteins of one group stay in one fold.
    random_state : int, RandomState or None
        The seed of the stratified folds.

    Returns
    -------
    ndarray of shape (n_proteins, n_terms)
        The probabilities, in the order of `X`.
    """
    is_kernel = get_tags(estimator).input_tags.pairwise
    Y = align_rows(Y, X, estimator)
    groups = align_rows(groups, X, estimator, Y=Y)

    def predict(train: Positions, test: Positions) -> Floats:
        columns = train if is_kernel else None
        model = clone(estimator).fit(take_rows(X, train, columns), take_rows(Y, train))
        return np.asarray(model.predict_proba(take_rows(X, test, columns)), np.float32)

    return cross_predict(predict, make_folds(cv, X, label_matrix(Y), groups, random_state))


class OutOfFold(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """A classifier as a pipeline step that passes on its scores.

    While the pipeline is fitted, those are the scores of `out_of_fold`, so that the next
    step learns from scores like the ones it will get.

    Parameters
    ----------
    estimator : classifier
        Its ``predict_proba`` must give one column for each term.
    cv : int, splitter or list of (train, test) rows
        The folds. A number gives stratified ones.
    random_state : int, RandomState or None
        The seed of the stratified folds.
    """

    def __init__(
        self, estimator: BaseEstimator, *, cv: CrossValidator = 5, random_state: Seed = 0
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: MatrixLike, Y: Labels) -> Self:
        """Fit a clone of the classifier on all proteins, as `estimator_`.

        Parameters
        ----------
        X, Y : array-like or sparse matrix
            The features and labels, as the classifier takes them.

        Returns
        -------
        self
            The fitted step.
        """
        self.estimator_ = clone(self.estimator).fit(X, Y)
        return self

    def fit_transform(self, X: MatrixLike, Y: Labels, groups: ArrayLike | None = None) -> Floats:
        """Fit the classifier, and score each training protein without its own fold.

        Parameters
        ----------
        X, Y, groups : array-like or sparse matrix
            As in `out_of_fold`.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            The out-of-fold probabilities.
        """
        self.fit(X, Y)
        return out_of_fold(
            self.estimator, X, Y, self.cv, groups=groups, random_state=self.random_state
        )

    def transform(self, X: MatrixLike) -> Matrix:
        """Score new proteins with the classifier that was fitted on all proteins.

        Parameters
        ----------
        X : array-like or sparse matrix
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            The probabilities.
        """
        check_is_fitted(self)
        scores: Matrix = self.estimator_.predict_proba(X)
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
