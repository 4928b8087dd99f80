"""Raw features, of any scale and with gaps, made fit for networks and kernels."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import Tags

from hierfast.core.batches import BLOCK_ROWS, row_slices
from hierfast.core.checks import require_fraction
from hierfast.core.containers import Floats, Positions, as_dense
from hierfast.core.parallel import map_rows, one_blas_thread
from hierfast.learn.base import HierarchicalEstimator
from hierfast.learn.folds import group_numbers

_WIDEST_DENSE = 1024  # sparse features up to this many are treated as dense ones
_SAMPLE_CELLS = 1 << 23
_LENGTH = 100  # squared; longer rows would make a network's steps too large
_FARTHEST = 1e30  # in spreads


def commonest(Y: Any) -> NDArray[np.intp]:
    """The few terms that hold most of the labels' variance, and so can stand for all."""
    shares = Y.mean(axis=0)
    return np.argsort(shares * (shares - 1), kind="stable")[:256]


class Scaling:
    """``arcsinh((x - median) / spread)``, centred, with 0 for a missing value.

    The spread is the interquartile range in standard deviations, so neither units nor
    outliers matter. Wide sparse features keep their zeros: they are not centred.

    With a `relevance` above 0, each dense feature is multiplied by that power of how much
    more of the labels' variance it explains than chance would.
    """

    def __init__(self, X: Any, Y: Any, relevance: float = 0) -> None:
        n_proteins, n_features = X.shape
        self.is_sparse = sparse.issparse(X) and n_features > _WIDEST_DENSE
        self.weights = np.ones(n_features)
        if self.is_sparse:
            self.spreads = _typical(abs(self._stored(X)))
            squares = (self(X).data ** 2).sum(dtype=float) / n_proteins
        else:
            n_sampled = min(n_proteins, max(_SAMPLE_CELLS // n_features, 1000))
            rows = np.linspace(0, n_proteins - 1, n_sampled).round().astype(int)
            sample = as_dense(X[rows]).astype(float)
            sample[:, np.isnan(sample).all(axis=0)] = 0
            low, self.medians, high = np.nanquantile(sample, [0.25, 0.5, 0.75], axis=0)
            distances = np.nan_to_num(abs(sample - self.medians))
            self.spreads = np.where(high > low, (high - low) / 1.35, _typical(distances))
            squashed = self._squashed(sample - self.medians, self.spreads)
            self.means = np.nanmean(squashed, axis=0)
            # Values over many orders of magnitude stay long after arcsinh.
            self.weights = distances.any(axis=0) / np.maximum(np.nanstd(squashed, axis=0), 1)
            if relevance:
                self.weights *= _relevance(self(sample), Y[rows]) ** relevance
            squares = (self(sample) ** 2).sum(dtype=float) / n_sampled
        self.weights *= np.sqrt(min(n_features, _LENGTH) / (squares or 1))

    def __call__(self, X: Any) -> Any:
        """A float32 copy of `X`, dense or CSR as `is_sparse` says."""
        if self.is_sparse:
            X = self._stored(X)
            X.data = self._squashed(X.data, self.spreads[X.indices]) * self.weights[X.indices]
            return X.astype(np.float32)
        result = np.empty(X.shape, np.float32)
        for rows in row_slices(len(result), step=BLOCK_ROWS):
            squashed = self._squashed(as_dense(X[rows]) - self.medians, self.spreads)
            result[rows] = np.nan_to_num(squashed - self.means) * self.weights
        return result

    @staticmethod
    def _stored(X: Any) -> Any:
        X = sparse.csr_array(X, dtype=float, copy=True)
        X.sum_duplicates()
        np.nan_to_num(X.data, copy=False)
        return X

    @staticmethod
    def _squashed(values: Any, spreads: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.arcsinh(np.clip(values / spreads, -_FARTHEST, _FARTHEST))


def _typical(distances: Any) -> Any:
    """A spread for columns that mostly hold one value. For 0/1 it is the root mean square."""
    totals, counts = distances.sum(axis=0), (distances > 0).sum(axis=0)
    return np.where(counts > 0, totals / np.sqrt(np.maximum(counts, 1.0) * distances.shape[0]), 1)


def _relevance(X: Floats, Y: Any) -> Any:
    """Each centred feature's explained variance in units of chance's, less 1.

    All that are within three standard deviations of chance get the same value, so that
    noise in the labels does not reach scores that are meant to be held out.
    """
    labels = Y[:, commonest(Y)].toarray().astype(np.float32)
    labels -= labels.mean(axis=0)
    with one_blas_thread():
        covariance, explained = labels.T @ labels, ((labels.T @ X) ** 2).sum(axis=0)
        if not (total := np.trace(covariance)):
            return 1
        noise = np.sqrt(2) * np.linalg.norm(covariance) / total
    by_chance = np.maximum((X**2).mean(axis=0) * total, 1e-20)
    return np.maximum(explained / by_chance - 1, 3 * noise)


class ScaledEstimator(HierarchicalEstimator):
    """An estimator that takes raw features, and scales them itself.

    Attributes
    ----------
    scaling_ : Scaling
    oob_decision_function_ : ndarray of shape (n_proteins, n_terms)
        With ``oob_score=True``: consistent scores of the training proteins, each from a
        model that was fitted without the labels of its group.
    """

    n_jobs: int | None
    relevance: float

    @abstractmethod
    def _learn(self, X: Any, Y: Any, groups: Positions) -> Floats | None:
        """Learn from scaled features. Return held-out scores if the user wants them."""

    @abstractmethod
    def _block_scores(self, X: Any) -> Floats:
        """The scores of a few proteins, from their scaled features."""

    def fit(self, X: Any, Y: Any, groups: Any = None) -> Self:
        """Learn as `HierarchicalEstimator.fit` does. Each of the `groups` is held out whole."""
        return self._check_and_fit(X, Y, groups=groups)

    def _fit(self, X: Any, Y: Any, groups: Any = None, **_: Any) -> None:
        groups = group_numbers(groups, X.shape[0])
        require_fraction("relevance", self.relevance)
        self.scaling_ = Scaling(X, Y, self.relevance)
        if (held_out := self._learn(self.scaling_(X), Y, groups)) is not None:
            self.oob_decision_function_ = self._on_all_terms(held_out)

    def _scores(self, X: Any) -> Floats:
        def scores_of(rows: slice) -> Floats:
            return self._block_scores(self.scaling_(X[rows]))

        return map_rows(scores_of, X.shape[0], self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
