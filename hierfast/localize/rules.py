"""The rules that turn a matrix of scores, a row a protein, into sets of locations.

They are those of Wan and Mak (2015), chapter 5. Of equal best scores, the first wins.
"""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast.errors import InputError
from hierfast.labelled import as_dense

Doubles = NDArray[np.float64]
Sets = NDArray[np.bool_]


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
