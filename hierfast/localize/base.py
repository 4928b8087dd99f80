"""What all predictors of locations share: their input, their rules and their measures.

They are those of Wan and Mak (2015), chapter 5. Of equal best scores, the first wins.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from hierfast.core.containers import Doubles, as_dense, check_sparse_indices
from hierfast.errors import InputError
from hierfast.learn.base import MultilabelClassifier, label_matrix
from hierfast.metrics.measures import ratio

Sets = NDArray[np.bool_]

CERTAIN = 500.0
"""The size of the score of a location that all training proteins have, or none."""

LEAST = 1e-15
"""The smallest probability that is told from 0."""

_LARGEST_FEATURE = 1e15


def best_location(scores: ArrayLike) -> Sets:
    """GOASVM's rule: the location with the highest score."""
    values = _checked(scores)
    return np.asarray(np.arange(values.shape[-1]) == values.argmax(axis=-1, keepdims=True))


def positive_locations(scores: ArrayLike) -> Sets:
    """mGOASVM's rule: ``s > 0``, or if there is no such location, the best."""
    return adaptive_margin(scores, 0)


def adaptive_margin(scores: ArrayLike, theta: float) -> Sets:
    """AD-SVM's rule: the best location and, if its score is positive, ``s > min(1, theta * top)``.

    Examples
    --------
    >>> adaptive_margin([-0.7, 0.9, 1.6, 0.3], theta=0.5)
    array([False,  True,  True, False])
    """
    if not (isinstance(theta, Real) and 0 <= theta <= 1):
        raise InputError(f"theta is {theta!r}. Give a number from 0 to 1.")
    values = _checked(scores)
    reference = np.clip(theta * values.max(axis=-1, keepdims=True), 0, 1)
    return np.asarray(best_location(values) | (values > reference))


def adaptive_probability(probabilities: ArrayLike, theta: float) -> Sets:
    """mPLR-Loc's rule: ``p > 0.5`` or ``p >= theta * top``.

    Examples
    --------
    >>> adaptive_probability([0.1, 0.4, 0.3], theta=0.7)
    array([False,  True,  True])
    """
    if not (isinstance(theta, Real) and 0 < theta <= 1):
        raise InputError(f"theta is {theta!r}. Give a number above 0, up to 1.")
    values = _checked(probabilities)
    if ((values < 0) | (values > 1)).any():
        raise InputError("This rule needs probabilities from 0 to 1. Apply a sigmoid to log-odds.")
    return np.asarray((values > 0.5) | (values >= theta * values.max(axis=-1, keepdims=True)))


def _checked(scores: ArrayLike) -> Doubles:
    values = np.asarray(as_dense(scores), np.float64)
    if not values.ndim or not values.shape[-1]:
        raise InputError(f"The scores have shape {values.shape}. Give a column for each location.")
    if not np.isfinite(values).all():
        raise InputError("A score is NaN or infinite. Give finite scores.")
    return values


@dataclass(frozen=True)
class Measures:
    """The measures of Wan and Mak (2015), for predicted sets M and true sets L. 0 / 0 is 0.

    Attributes
    ----------
    actual_accuracy : float
        ``mean(M == L)``.
    locative_accuracy : float
        ``sum(len(M & L)) / sum(len(L))``.
    accuracy, precision, recall, f1 : float
        The mean of ``len(M & L)`` over ``len(M | L)``, ``len(M)``, ``len(L)``, and the mean of
        those two.
    hamming_loss : float
        The share of (protein, location) pairs that are wrong.
    n_true, n_predicted, n_correct : ndarray of shape (n_locations,)
        Each location's proteins.
    """

    actual_accuracy: float
    locative_accuracy: float
    accuracy: float
    precision: float
    recall: float
    f1: float
    hamming_loss: float
    n_true: NDArray[np.intp]
    n_predicted: NDArray[np.intp]
    n_correct: NDArray[np.intp]

    @property
    def overall(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}

    @property
    def by_location(self) -> dict[str, Doubles]:
        """Each location's locative accuracy, which is its recall, its precision and its F1."""
        return {
            "locative_accuracy": ratio(self.n_correct, self.n_true),
            "precision": ratio(self.n_correct, self.n_predicted),
            "f1": ratio(2 * self.n_correct, self.n_true + self.n_predicted),
        }


def location_sets(Y: Any) -> Sets:
    """Dense or sparse 0/1 labels as a boolean array."""
    return np.asarray(label_matrix(Y).toarray())


def measure(true: Any, predicted: Any) -> Measures:
    """Compare two 0/1 matrices of proteins by locations.

    Examples
    --------
    >>> found = measure([[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]])
    >>> found.actual_accuracy, round(found.locative_accuracy, 2), found.recall
    (0.5, 0.67, 0.75)
    """
    true, predicted = location_sets(true), location_sets(predicted)
    if true.shape != predicted.shape:
        raise InputError(
            f"The truth has shape {true.shape} and the predictions {predicted.shape}. "
            "Give the same proteins and locations."
        )
    correct = true & predicted
    shared, n_true, n_predicted = (sets.sum(axis=1) for sets in (correct, true, predicted))
    return Measures(
        actual_accuracy=float((true == predicted).all(axis=1).mean()),
        locative_accuracy=float(ratio(shared.sum(), n_true.sum())),
        accuracy=float(ratio(shared, n_true + n_predicted - shared).mean()),
        precision=float(ratio(shared, n_predicted).mean()),
        recall=float(ratio(shared, n_true).mean()),
        f1=float(ratio(2 * shared, n_true + n_predicted).mean()),
        hamming_loss=float((true != predicted).mean()),
        n_true=true.sum(axis=0),
        n_predicted=predicted.sum(axis=0),
        n_correct=correct.sum(axis=0),
    )


def checked_vectors(estimator: Any, X: Any, *, reset: bool) -> Any:
    """`X` as a new float64 CSR array, in which equal rows are stored alike."""
    X = validate_data(
        estimator, check_sparse_indices(X), reset=reset, accept_sparse="csr", dtype=np.float64
    )
    vectors = csr_array(X, copy=True)
    vectors.sum_duplicates()
    vectors.eliminate_zeros()
    if np.abs(vectors.data).max(initial=0) > _LARGEST_FEATURE:
        raise InputError(f"A feature is larger than {_LARGEST_FEATURE:g}. Scale the features.")
    return vectors


def proteins_with(X: Any) -> NDArray[np.intp]:
    """How many rows of `checked_vectors` have each term."""
    return np.bincount(X.indices, minlength=X.shape[1])


def has_any(X: Any, terms: Sets) -> Sets:
    """Whether each row of `checked_vectors` has one of these `terms`."""
    return np.asarray(X.astype(bool) @ terms)


class Locator(MultilabelClassifier, ABC):
    """A multi-label classifier that scores each location, and then picks a set by a rule.

    A protein that has none of the terms seen in training is not `usable`. Its scores come from
    the intercepts alone, so `predict` gives it no location. Any other gets at least one.

    Attributes
    ----------
    seen_ : ndarray of shape (n_features,)
        Whether some training protein has the term.
    learned_ : ndarray of shape (n_locations,)
        Whether some training proteins are at the location, and others are not.
    constants_ : ndarray of shape (n_locations,)
        The scores of the locations that are not learned: `CERTAIN` or its negative.
    """

    seen_: Sets

    @abstractmethod
    def _fit(self, X: Any, Y: Sets) -> None:
        """Learn from `checked_vectors`, and the `learned_` locations, of which there are some."""

    @abstractmethod
    def _scores(self, X: Any) -> Doubles:
        """The scores of the `learned_` locations."""

    def decide(self, scores: ArrayLike) -> Sets:
        """The locations that this predictor's rule picks, given its `decision_function`."""
        return positive_locations(scores)

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn from vectors of shape (n_proteins, n_features) and a 0/1 column a location."""
        X, labels = self._start(X, Y)
        if self.learned_.any():
            self._fit(X, labels[:, self.learned_])
        return self

    def decision_function(self, X: Any) -> Doubles:
        """Scores of shape (n_proteins, n_locations). Above 0 speaks for a location."""
        return self._scores_of_all(self._vectors(X))

    def usable(self, X: Any) -> Sets:
        """Whether each protein has a term that was seen in training."""
        return has_any(self._vectors(X), self.seen_)

    def locate(self, X: Any) -> tuple[Doubles, Sets, Sets]:
        """The results of `decision_function`, `predict` and `usable`, in one pass."""
        X = self._vectors(X)
        scores, usable = self._scores_of_all(X), has_any(X, self.seen_)
        return scores, self.decide(scores) & usable[:, None], usable

    def predict(self, X: Any) -> NDArray[Any]:
        """0/1 labels of shape (n_proteins, n_locations)."""
        return self.locate(X)[1].astype(self._label_dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Overall actual accuracy: the share of proteins whose whole set is right."""
        predicted, true = self.locate(X)[1], location_sets(y)
        if true.shape != predicted.shape:
            raise InputError(f"y has shape {true.shape}. Give one of {predicted.shape}.")
        return float(np.average((predicted == true).all(axis=1), weights=sample_weight))

    def _start(self, X: Any, Y: Any) -> tuple[Any, Sets]:
        if Y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        X, labels = checked_vectors(self, X, reset=True), location_sets(Y)
        check_consistent_length(X, labels)
        self.classes_ = np.arange(labels.shape[1])
        self.seen_ = proteins_with(X) > 0
        self.learned_ = np.asarray(labels.any(axis=0) & ~labels.all(axis=0))
        self.constants_ = np.where(labels[0], CERTAIN, -CERTAIN)
        self._label_dtype = getattr(Y, "dtype", np.dtype(np.int8))
        return X, labels

    def _vectors(self, X: Any) -> Any:
        check_is_fitted(self)
        return checked_vectors(self, X, reset=False)

    def _scores_of_all(self, X: Any) -> Doubles:
        scores = np.tile(self.constants_, (X.shape[0], 1))
        if self.learned_.any():
            scores[:, self.learned_] = self._scores(X)
        return scores


class LogOddsLocator(Locator):
    """A predictor whose scores are log-odds."""

    def predict_proba(self, X: Any) -> Doubles:
        """The probability of each location, of shape (n_proteins, n_locations)."""
        return np.asarray(expit(self.decision_function(X)))


def log_odds(probabilities: Any) -> Doubles:
    """Finite scores, also where a classifier is sure."""
    return np.asarray(logit(np.clip(probabilities, LEAST, 1 - LEAST, dtype=np.float64)))
