"""What all predictors of locations share: their decision rules, their measures and a base class.

The rules and measures are those of Wan and Mak (2015), chapter 5. If several locations have the
best score, the first of them counts as the best.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from hierfast.core.checks import require_fraction
from hierfast.core.containers import Doubles, Mask, Positions, as_dense, check_sparse_indices
from hierfast.errors import InputError
from hierfast.learn.base import MatrixLike, MultilabelClassifier, label_matrix
from hierfast.metrics.measures import ratio

CONSTANT_SCORE = 500.0
"""The score of a location that all training proteins have. One that none has gets its negative."""

_LARGEST_FEATURE = 1e15


def best_location(scores: ArrayLike) -> Mask:
    """Pick the location with the highest score, as GOASVM does.

    Parameters
    ----------
    scores : array-like of shape (..., n_locations)
        Each protein's scores.

    Returns
    -------
    ndarray of bool
        True for the picked locations, in the shape of `scores`.
    """
    values = _check_scores(scores)
    return np.asarray(np.arange(values.shape[-1]) == values.argmax(axis=-1, keepdims=True))


def positive_locations(scores: ArrayLike) -> Mask:
    """Pick the locations with ``s > 0`` or, if there is none, the best, as mGOASVM does.

    Parameters
    ----------
    scores : array-like of shape (..., n_locations)
        Each protein's scores ``s``.

    Returns
    -------
    ndarray of bool
        True for the picked locations, in the shape of `scores`.
    """
    return adaptive_margin(scores, 0)


def adaptive_margin(scores: ArrayLike, theta: float) -> Mask:
    """Pick the best location and those with ``s > min(1, theta * top)``, as AD-SVM does.

    Parameters
    ----------
    scores : array-like of shape (..., n_locations)
        Each protein's scores ``s``, of which ``top`` is the highest. If that is not positive,
        only the best location is picked.
    theta : float
        From 0 to 1. A larger value picks fewer locations.

    Returns
    -------
    ndarray of bool
        True for the picked locations, in the shape of `scores`.

    Examples
    --------
    >>> adaptive_margin([-0.7, 0.9, 1.6, 0.3], theta=0.5)
    array([False,  True,  True, False])
    """
    require_fraction("theta", theta)
    values = _check_scores(scores)
    threshold = np.clip(theta * values.max(axis=-1, keepdims=True), 0, 1)
    return np.asarray(best_location(values) | (values > threshold))


def adaptive_probability(probabilities: ArrayLike, theta: float) -> Mask:
    """Pick the locations with ``p > 0.5`` or ``p >= theta * top``, as mPLR-Loc does.

    Parameters
    ----------
    probabilities : array-like of shape (..., n_locations)
        Each protein's probabilities ``p``, of which ``top`` is the highest.
    theta : float
        Above 0 and up to 1. A larger value picks fewer locations.

    Returns
    -------
    ndarray of bool
        True for the picked locations, in the shape of `probabilities`.

    Examples
    --------
    >>> adaptive_probability([0.1, 0.4, 0.3], theta=0.7)
    array([False,  True,  True])
    """
    if not (isinstance(theta, Real) and 0 < theta <= 1):
        raise InputError(f"theta is {theta!r}. Give a number above 0, up to 1.")
    values = _check_scores(probabilities)
    if ((values < 0) | (values > 1)).any():
        raise InputError("This rule needs probabilities from 0 to 1. Apply a sigmoid to log-odds.")
    return np.asarray((values > 0.5) | (values >= theta * values.max(axis=-1, keepdims=True)))


@dataclass(frozen=True)
class Measures:
    """The measures of Wan and Mak (2015), for predicted sets M and true sets L, where 0 / 0 is 0.

    Attributes
    ----------
    actual_accuracy : float
        The fraction of proteins whose whole set is right, ``mean(M == L)``.
    locative_accuracy : float
        The fraction of true locations that were found, ``sum(len(M & L)) / sum(len(L))``.
    accuracy, precision, recall, f1 : float
        The mean over proteins of ``len(M & L)`` divided by, in turn, ``len(M | L)``, ``len(M)``,
        ``len(L)`` and ``(len(M) + len(L)) / 2``.
    hamming_loss : float
        The fraction of (protein, location) pairs that are wrong.
    n_true, n_predicted, n_correct : ndarray of shape (n_locations,)
        How many proteins are at each location, are predicted to be, and both.
    """

    actual_accuracy: float
    locative_accuracy: float
    accuracy: float
    precision: float
    recall: float
    f1: float
    hamming_loss: float
    n_true: Positions
    n_predicted: Positions
    n_correct: Positions

    @property
    def overall(self) -> dict[str, float]:
        """The measures that cover all locations, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}

    @property
    def by_location(self) -> dict[str, Doubles]:
        """Each location's locative accuracy, which is its recall, its precision and its F1."""
        return {
            "locative_accuracy": ratio(self.n_correct, self.n_true),
            "precision": ratio(self.n_correct, self.n_predicted),
            "f1": ratio(2 * self.n_correct, self.n_true + self.n_predicted),
        }


def measure(true: MatrixLike, predicted: MatrixLike) -> Measures:
    """Compare predicted sets of locations with the true ones.

    Parameters
    ----------
    true, predicted : array-like or sparse matrix of shape (n_proteins, n_locations)
        A 1 where a protein is at a location, and otherwise 0.

    Returns
    -------
    Measures
        The accuracies, overall and for each location.

    Examples
    --------
    >>> found = measure([[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]])
    >>> found.actual_accuracy, round(found.locative_accuracy, 2), found.recall
    (0.5, 0.67, 0.75)
    """
    true, predicted = dense_labels(true), dense_labels(predicted)
    if true.shape != predicted.shape:
        raise InputError(
            f"The truth has shape {true.shape} and the predictions {predicted.shape}. "
            "Give the same proteins and locations."
        )
    correct = true & predicted
    n_correct, n_true, n_predicted = (sets.sum(axis=1) for sets in (correct, true, predicted))
    return Measures(
        actual_accuracy=float((true == predicted).all(axis=1).mean()),
        locative_accuracy=float(ratio(n_correct.sum(), n_true.sum())),
        accuracy=float(ratio(n_correct, n_true + n_predicted - n_correct).mean()),
        precision=float(ratio(n_correct, n_predicted).mean()),
        recall=float(ratio(n_correct, n_true).mean()),
        f1=float(ratio(2 * n_correct, n_true + n_predicted).mean()),
        hamming_loss=float((true != predicted).mean()),
        n_true=true.sum(axis=0),
        n_predicted=predicted.sum(axis=0),
        n_correct=correct.sum(axis=0),
    )


class Locator(MultilabelClassifier, ABC):
    """A multi-label classifier that scores each location, and then picks a set by a rule.

    A protein that has none of the terms seen in training is not `usable`. Its scores come from
    the intercepts alone, so `predict` gives it no location. Any other gets at least one.

    Attributes
    ----------
    seen_ : ndarray of shape (n_features,)
        Whether some training protein has the term.
    learned_ : ndarray of shape (n_learned,)
        The indices of the locations that some training proteins have, and others lack.
    constants_ : ndarray of shape (n_locations,)
        The scores of the other locations: 500 if all training proteins have it, else -500.
    """

    seen_: Mask
    constants_: Doubles

    @abstractmethod
    def _fit(self, X: csr_array, Y: Mask) -> None:
        """Learn from checked vectors, and the labels of the one or more `learned_` locations."""

    @abstractmethod
    def _scores(self, X: csr_array) -> Doubles:
        """The scores of the `learned_` locations."""

    def fit(self, X: MatrixLike, Y: MatrixLike) -> Self:
        """Learn from proteins whose locations are known.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.
        Y : array-like or sparse matrix of shape (n_proteins, n_locations)
            A 1 where a protein is at a location, and otherwise 0. Rows are matched by id if both
            `X` and `Y` name them, and otherwise by position.

        Returns
        -------
        self
            The fitted predictor.
        """
        X, Y = self._prepare_fit(X, Y)
        if len(self.learned_):
            self._fit(X, Y[:, self.learned_])
        return self

    def decision_function(self, X: MatrixLike) -> Doubles:
        """Score each location.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.

        Returns
        -------
        ndarray of shape (n_proteins, n_locations)
            The scores. One above 0 is evidence for the location.
        """
        return self._with_constants(self._learned_scores(self._check_vectors(X)))

    def decide(self, scores: ArrayLike) -> Mask:
        """Pick locations by this predictor's rule.

        Parameters
        ----------
        scores : array-like of shape (..., n_locations)
            Scores from `decision_function`.

        Returns
        -------
        ndarray of bool
            True for the picked locations, in the shape of `scores`.
        """
        return positive_locations(scores)

    def usable(self, X: MatrixLike) -> Mask:
        """Tell which proteins have a term that was seen in training.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.

        Returns
        -------
        ndarray of shape (n_proteins,)
            False for the proteins that `predict` gives no location.
        """
        return has_any(self._check_vectors(X), self.seen_)

    def locate(self, X: MatrixLike) -> tuple[Doubles, Mask, Mask]:
        """Do the work of `decision_function`, `predict` and `usable` in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.

        Returns
        -------
        scores : ndarray of shape (n_proteins, n_locations)
            The scores.
        predicted : ndarray of shape (n_proteins, n_locations)
            True for each predicted location.
        usable : ndarray of shape (n_proteins,)
            Whether the protein has a term that was seen in training.
        """
        X = self._check_vectors(X)
        scores, usable = self._with_constants(self._learned_scores(X)), has_any(X, self.seen_)
        return scores, self.decide(scores) & usable[:, None], usable

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Predict each protein's set of locations.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.

        Returns
        -------
        ndarray of shape (n_proteins, n_locations)
            A 1 for each predicted location, in the dtype of the training labels.
        """
        return self.locate(X)[1].astype(self._label_dtype)

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure the actual accuracy of the predictions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.
        y : array-like or sparse matrix of shape (n_proteins, n_locations)
            Their true locations, as 0 and 1.
        sample_weight : array-like of shape (n_proteins,), optional
            The weight of each protein.

        Returns
        -------
        float
            The fraction of proteins whose whole set is right.
        """
        predicted, true = self.locate(X)[1], self._test_labels(X, y).toarray()
        if true.shape != predicted.shape:
            raise InputError(f"y has shape {true.shape}. Give one of {predicted.shape}.")
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average((predicted == true).all(axis=1), weights=weights))

    def _prepare_fit(self, X: MatrixLike, Y: MatrixLike) -> tuple[csr_array, Mask]:
        """Check the training data, and set the attributes that need no learning."""
        labels = dense_labels(self._begin_fit(X, Y))
        X = check_vectors(self, X, reset=True)
        check_consistent_length(X, labels)
        self._find_learned(labels)
        self.seen_ = proteins_per_term(X) > 0
        self.constants_ = np.where(labels[0], CONSTANT_SCORE, -CONSTANT_SCORE)
        return X, labels

    def _check_vectors(self, X: MatrixLike) -> csr_array:
        check_is_fitted(self)
        return check_vectors(self, X, reset=False)

    def _constant_scores(self) -> Doubles:
        return self.constants_


class ProbabilisticLocator(Locator):
    """A predictor that gives probabilities. By default, its scores are their log-odds."""

    def predict_proba(self, X: MatrixLike) -> Doubles:
        """Estimate the probability of each location.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.

        Returns
        -------
        ndarray of shape (n_proteins, n_locations)
            The probabilities. A row need not sum to 1.
        """
        return np.asarray(expit(self.decision_function(X)))


def dense_labels(Y: MatrixLike) -> Mask:
    """Dense or sparse 0/1 labels as a boolean array."""
    return np.asarray(label_matrix(Y).toarray())


def check_vectors(estimator: BaseEstimator, X: MatrixLike, *, reset: bool) -> csr_array:
    """`X` as a new float64 CSR array, with sorted indices and no stored zeros."""
    checked = validate_data(
        estimator, check_sparse_indices(X), reset=reset, accept_sparse="csr", dtype=np.float64
    )
    vectors = csr_array(checked, copy=True)
    vectors.sum_duplicates()
    vectors.eliminate_zeros()
    if np.abs(vectors.data).max(initial=0) > _LARGEST_FEATURE:
        raise InputError(f"A feature is larger than {_LARGEST_FEATURE:g}. Scale the features.")
    return vectors


def proteins_per_term(X: csr_array) -> Positions:
    """How many of the checked vectors have each term."""
    return np.bincount(X.indices, minlength=X.shape[1])


def has_any(X: csr_array, terms: Mask) -> Mask:
    """Whether each of the checked vectors has one of these `terms`."""
    return np.asarray(X.astype(bool) @ terms)


def _check_scores(scores: ArrayLike) -> Doubles:
    values = np.asarray(as_dense(scores), np.float64)
    if not values.ndim or not values.shape[-1]:
        raise InputError(f"The scores have shape {values.shape}. Give a column for each location.")
    if not np.isfinite(values).all():
        raise InputError("A score is NaN or infinite. Give finite scores.")
    return values
