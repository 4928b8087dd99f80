"""How well predicted sets of locations match the true ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.errors import InputError
from hierfast.learn.labels import label_matrix
from hierfast.localize.rules import Doubles, Sets
from hierfast.metrics.measures import ratio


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
