"""Features in coordinates where a linear model is easy to fit, whatever their units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches

from hierfast.labelled import as_dense

_MOST_ROTATED = 2048  # the eigenvectors of more features cost more than they save
_DENSE_FROM = 0.1  # the share of stored values from which BLAS beats a sparse product
_MOST_KURTOSIS = 30
_CELLS = 1 << 22


class Whitened:
    """``values = (X - centre) @ rotation / scale`` in float32, then a column of ones.

    The rotation is orthogonal, so an L2 penalty only changes by the `scale`. Dense
    features come out uncorrelated; of sparse ones, only the mostly filled are centred.

    `squares` gives the diagonal of a Hessian. Where no column has outliers, it is just one
    column of their mean, which saves a product.
    """

    def __init__(self, X: Any) -> None:
        n_proteins, n_features = X.shape
        self.rotation: NDArray[np.float64] | None = None
        self.values: Any
        if not isinstance(X, np.ndarray) and X.nnz < _DENSE_FROM * n_proteins * n_features:
            X = sparse.csr_array(X, dtype=np.float64)
            ones = sparse.csr_array(np.ones((n_proteins, 1)))
            self.centre = X.mean(axis=0) * (X.count_nonzero(axis=0) > n_proteins / 2)
            X = X - ones @ sparse.csr_array(self.centre[None])
            self.scale = _scale(X.power(2).sum(axis=0), n_proteins)
            self.values = sparse.hstack([X / self.scale, ones], "csr", np.float32)
            self.squares, self.has_outliers = self.values.power(2), True
            return
        batches = list(gen_batches(n_proteins, max(1, _CELLS // n_features)))
        self.centre = np.zeros(n_features)
        self.centre = sum(self._turned(X[rows]).sum(axis=0) for rows in batches) / n_proteins
        if n_features <= _MOST_ROTATED:
            parts = (self._turned(X[rows]) for rows in batches)
            self.rotation = np.linalg.eigh(sum(part.T @ part for part in parts))[1]
        self.values, squares = np.ones((n_proteins, n_features + 1), np.float32), 0
        for rows in batches:
            self.values[rows, :-1] = part = self._turned(X[rows])
            squares += np.square(part).sum(axis=0)
        self.scale = _scale(squares, n_proteins)
        self.values[:, :-1] /= self.scale.astype(np.float32)
        fourth = sum(np.square(np.square(self.values[rows])).sum(axis=0) for rows in batches)
        self.has_outliers = np.max(fourth) > _MOST_KURTOSIS * n_proteins
        self.squares = np.square(self.values if self.has_outliers else self.values[:, -1:])

    def __sizeof__(self) -> int:
        return 4 * int(self.values.size)  # Dask sends what is large only once

    def inward(self, coef: NDArray[Any], intercept: NDArray[Any]) -> NDArray[np.float64]:
        """Models of the features as models of `values`, one a row."""
        turned = coef if self.rotation is None else coef @ self.rotation
        return np.column_stack([turned * self.scale, intercept + coef @ self.centre])

    def outward(self, models: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The inverse of `inward`."""
        coef = models[:, :-1] / self.scale
        coef = coef if self.rotation is None else coef @ self.rotation.T
        return coef, models[:, -1] - coef @ self.centre

    def _turned(self, X: Any) -> Any:
        centred = as_dense(X) - self.centre
        return centred if self.rotation is None else centred @ self.rotation


def _scale(squares: Any, n_proteins: int) -> Any:
    """Each column's root mean square. Small ones stay small: the penalty rules them."""
    return np.maximum(np.sqrt(squares / n_proteins), 1e-6)
