"""What all predictors of locations share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from hierfast.errors import InputError
from hierfast.labelled import sound
from hierfast.learn.base import MultilabelClassifier
from hierfast.localize.measures import location_sets
from hierfast.localize.rules import Doubles, Sets, positive_locations

CERTAIN = 500.0
"""The size of the score of a location that all training proteins have, or none."""

LEAST = 1e-15
"""The smallest probability that is told from 0."""

_LARGEST_FEATURE = 1e15


def checked_vectors(estimator: Any, X: Any, *, reset: bool) -> Any:
    """`X` as a new float64 CSR array, in which equal rows are stored alike."""
    X = validate_data(estimator, sound(X), reset=reset, accept_sparse="csr", dtype=np.float64)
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
