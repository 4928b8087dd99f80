"""Scaling of raw features, which may have any units, outliers and missing values.

`Scaling` is the robust transform that comes before a network or a kernel. `unit_rows` gives
rows a length of about 1, so that sources of different widths can be compared.
"""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import BLOCK_ROWS, row_slices
from hierfast.core.checks import require_fraction
from hierfast.core.containers import Doubles, Floats, Matrix, Positions, as_dense
from hierfast.core.folds import group_numbers
from hierfast.core.parallel import map_rows, one_blas_thread
from hierfast.core.ranking import with_values
from hierfast.learn.base import GroupedEstimator, checked_features, label_matrix

_MAX_DENSE_WIDTH = 1024  # sparse features up to this many are treated as dense ones
_SAMPLE_CELLS = 1 << 23
_MAX_SQUARED_LENGTH = 100  # longer rows would make a network's steps too large
_MAX_DEVIATION = 1e30  # in spreads


class Scaling(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The transform ``arcsinh((x - median) / spread)``, centred, with 0 for a missing value.

    The spread is the interquartile range in standard deviations, so neither units nor
    outliers matter. Wide sparse features are not centred, and so stay sparse.

    Parameters
    ----------
    relevance : float from 0 to 1
        Each dense feature is multiplied by this power of how much more of the labels' variance
        it explains than chance would. Above 0, `fit` needs the labels.
    """

    def __init__(self, relevance: float = 0) -> None:
        self.relevance = relevance

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's centre, spread and weight, from a sample if `X` is large."""
        require_fraction("relevance", self.relevance)
        X = checked_features(self, X, reset=True)
        n_proteins, n_features = X.shape
        self.is_sparse_ = sparse.issparse(X) and n_features > _MAX_DENSE_WIDTH
        self.weights_ = np.ones(n_features)
        if self.is_sparse_:
            self.spreads_ = _fallback_spreads(abs(_canonical_csr(X)))
            squares = (self._scale(X).data ** 2).sum(dtype=float) / n_proteins
        else:
            n_sampled = min(n_proteins, max(_SAMPLE_CELLS // n_features, 1000))
            rows = np.linspace(0, n_proteins - 1, n_sampled).round().astype(int)
            sample = as_dense(X[rows]).astype(float)
            sample[:, np.isnan(sample).all(axis=0)] = 0
            low, self.medians_, high = np.nanquantile(sample, [0.25, 0.5, 0.75], axis=0)
            distances = np.nan_to_num(abs(sample - self.medians_))
            self.spreads_ = np.where(high > low, (high - low) / 1.35, _fallback_spreads(distances))
            compressed = _arcsinh(sample - self.medians_, self.spreads_)
            self.means_ = np.nanmean(compressed, axis=0)
            # Values over many orders of magnitude still have a large variance after arcsinh.
            self.weights_ = distances.any(axis=0) / np.maximum(np.nanstd(compressed, axis=0), 1)
            if self.relevance:
                labels = label_matrix(y)[rows]
                self.weights_ *= _relevance(self._scale(sample), labels) ** self.relevance
            squares = (self._scale(sample) ** 2).sum(dtype=float) / n_sampled
        self.weights_ *= np.sqrt(min(n_features, _MAX_SQUARED_LENGTH) / (squares or 1))
        return self

    def transform(self, X: Any) -> Any:
        """Return a scaled float32 copy of `X`, which is CSR if `is_sparse_` and otherwise dense."""
        check_is_fitted(self)
        return self._scale(checked_features(self, X, reset=False))

    def _scale(self, X: Any) -> Any:
        if self.is_sparse_:
            X = _canonical_csr(X)
            X.data = _arcsinh(X.data, self.spreads_[X.indices]) * self.weights_[X.indices]
            return X.astype(np.float32)
        result = np.empty(X.shape, np.float32)
        for rows in row_slices(len(result), step=BLOCK_ROWS):
            compressed = _arcsinh(as_dense(X[rows]) - self.medians_, self.spreads_)
            result[rows] = np.nan_to_num(compressed - self.means_) * self.weights_
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class ScaledEstimator(GroupedEstimator):
    """An estimator that takes raw features, and scales them itself.

    Attributes
    ----------
    scaling_ : Scaling
        The transform that was fitted on the training features.
    oob_decision_function_ : ndarray of shape (n_proteins, n_terms)
        With ``oob_score=True``: consistent scores of the training proteins, each from a
        model that was fitted without the labels of its group.
    """

    @abstractmethod
    def _fit_scaled(self, X: Any, Y: Any, groups: Positions) -> Floats | None:
        """Learn from scaled features. Return held-out scores if the user wants them."""

    @abstractmethod
    def _block_scores(self, X: Any) -> Floats:
        """Score a few proteins from their scaled features."""

    def _fit(self, X: Any, Y: Any, groups: Any = None, **_: Any) -> None:
        groups = group_numbers(groups, X.shape[0])
        self.scaling_ = Scaling(self.relevance).fit(X, Y)
        if (held_out := self._fit_scaled(self.scaling_._scale(X), Y, groups)) is not None:
            self.oob_decision_function_ = self._on_all_terms(held_out)

    def _scores(self, X: Any) -> Floats:
        def scores_of(rows: slice) -> Floats:
            return self._block_scores(self.scaling_._scale(X[rows]))

        return np.asarray(map_rows(scores_of, X.shape[0], self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def column_statistics(values: Matrix) -> tuple[Doubles, Doubles]:
    """Return the `centre` and `scale` with which `unit_rows` standardises dense `values`.

    They are each column's mean and 1 over its standard deviation, over the finite values.
    Both are 0 for a column that does not vary.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    centre, scale = np.zeros((2, values.shape[1]))
    values = values[:, varying]
    centre[varying] = np.nanmean(values, axis=0, dtype=float)
    scale[varying] = 1 / np.nanstd(values, axis=0, dtype=float)
    return centre, scale


def unit_rows(values: Any, centre: Doubles, scale: Doubles, limit: float = np.inf) -> Any:
    """Return dense or CSR `values` scaled so that rows have a length near 1, in the same dtype.

    Dense values become ``(values - centre) * scale``, clipped at `limit`, over the root of the
    number of columns whose scale is not 0. Sparse values are multiplied by their column's `scale`
    and divided by their row's length. A missing value becomes 0.
    """
    if not isinstance(values, np.ndarray):
        weighted = values.data * (scale[values.indices] if (scale != 1).any() else 1)
        weighted[np.isnan(weighted)] = 0
        normalised = normalize(with_values(values, weighted), copy=False)
        return with_values(values, normalised.data.astype(values.dtype, copy=False))
    result, length = np.empty_like(values), float(np.count_nonzero(scale) or 1) ** 0.5
    for rows in row_slices(len(values), step=BLOCK_ROWS):
        standard = (values[rows] - centre) * scale
        standard[np.isnan(standard)] = 0
        result[rows] = standard.clip(-limit, limit, out=standard) / length
    return result


def top_variance_labels(Y: Any, n: int = 256) -> Positions:
    """Return the `n` columns of 0/1 labels with the most variance, as a cheap proxy for all."""
    frequencies = Y.mean(axis=0)
    return np.argsort(frequencies * (frequencies - 1), kind="stable")[:n]


def _canonical_csr(X: Any) -> Any:
    """Copy `X` as float64 CSR without duplicate entries, and with 0 for NaN."""
    X = sparse.csr_array(X, dtype=float, copy=True)
    X.sum_duplicates()
    np.nan_to_num(X.data, copy=False)
    return X


def _arcsinh(values: Doubles, spreads: Doubles) -> Any:
    with np.errstate(over="ignore"):
        return np.arcsinh(np.clip(values / spreads, -_MAX_DEVIATION, _MAX_DEVIATION))


def _fallback_spreads(distances: Any) -> Doubles:
    """Return a spread for columns that mostly hold one value: for 0/1, the root mean square."""
    totals, counts = distances.sum(axis=0), (distances > 0).sum(axis=0)
    return np.where(counts > 0, totals / np.sqrt(np.maximum(counts, 1.0) * distances.shape[0]), 1)


def _relevance(X: Floats, Y: Any) -> Any:
    """Return the variance that each centred feature explains, over that of chance, less 1.

    All features within three standard deviations of chance get the same value, so that
    noise in the labels does not leak into scores that are meant to be held out.
    """
    labels = Y[:, top_variance_labels(Y)].toarray().astype(np.float32)
    labels -= labels.mean(axis=0)
    with one_blas_thread():
        covariance, explained = labels.T @ labels, ((labels.T @ X) ** 2).sum(axis=0)
        if not (total := np.trace(covariance)):
            return 1
        noise = np.sqrt(2) * np.linalg.norm(covariance) / total
    by_chance = np.maximum((X**2).mean(axis=0) * total, 1e-20)
    return np.maximum(explained / by_chance - 1, 3 * noise)
