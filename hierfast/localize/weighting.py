"""Weights for the terms of GO vectors."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.learn.sparse_rows import owners, with_values
from hierfast.localize.base import checked_vectors, proteins_with
from hierfast.localize.measures import location_sets
from hierfast.localize.rules import Doubles
from hierfast.methods.method import require_choice
from hierfast.metrics.measures import ratio

_LEAST_PHI = 1e-6  # so that a term that was seen stays seen


class TermWeights(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Multiplies each term by a weight, which is 0 if no training protein has it.

    Parameters
    ----------
    weighting : {"none", "idf", "phi"}
        For a term that `m` of `n` proteins have, "idf" is ``1 + log((1 + n) / (1 + m))``.
        "phi" is the square root of its largest absolute correlation with a location. It
        learns from the labels, so it belongs inside the folds.
    normalise : bool
        Then scale each vector to a length of 1.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
    """

    def __init__(self, weighting: str = "none", *, normalise: bool = True) -> None:
        self.weighting = weighting
        self.normalise = normalise

    def fit(self, X: Any, y: Any = None) -> Self:
        require_choice("weighting", self.weighting, "none", "idf", "phi")
        X = checked_vectors(self, X, reset=True)
        counts = proteins_with(X)
        self.weights_ = (counts > 0).astype(np.float64)
        if self.weighting == "idf":
            self.weights_ *= 1 + np.log((1 + X.shape[0]) / (1 + counts))
        elif self.weighting == "phi":
            self.weights_ *= np.sqrt(_largest_phi(X, y).clip(_LEAST_PHI))
        return self

    def transform(self, X: Any) -> Any:
        """The weighted vectors, as a CSR array."""
        check_is_fitted(self)
        return weighted(checked_vectors(self, X, reset=False), self.weights_, self.normalise)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def weighted(X: Any, weights: Doubles, normalise: bool) -> Any:
    """CSR `X` times the `weights` of its columns, perhaps with rows of length 1."""
    values = X.data * weights[X.indices]
    if normalise:
        rows = owners(X)
        values = ratio(values, np.sqrt(np.bincount(rows, values**2))[rows])
    return with_values(X, values)


def _largest_phi(X: Any, Y: Any) -> Doubles:
    if Y is None:
        raise InputError("The weighting 'phi' learns from labels. Call fit(X, Y).")
    labels = location_sets(Y).astype(np.float64)
    check_consistent_length(X, labels)
    n, having, located = len(labels), proteins_with(X)[:, None], labels.sum(axis=0)
    covariance = n * (X.astype(bool).T @ labels) - having * located
    spread = np.sqrt(having * (n - having) * (located * (n - located)))
    return np.asarray(ratio(np.abs(covariance), spread).max(axis=1))
