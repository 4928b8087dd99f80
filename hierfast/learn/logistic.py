"""L2 logistic regression for all terms at once."""

import logging
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from hierfast._kernels.logistic import Searches, log_loss
from hierfast.core.batches import progress, row_slices
from hierfast.core.checks import require_count, require_positive, require_weights
from hierfast.core.containers import Doubles, Floats, as_dense, check_sparse_indices
from hierfast.core.parallel import one_blas_thread, run_tasks
from hierfast.errors import InputError, counted
from hierfast.learn.base import MultilabelClassifier, align_rows, checked_features, label_matrix
from hierfast.metrics.ranks import rank_terms

_MOST_ROTATED = 2048  # the eigenvectors of more features cost more than they save
_DENSE_FROM = 0.1  # the share of stored values from which BLAS beats a sparse product
_MOST_KURTOSIS = 30
_CELLS = 1 << 22

_PATIENCE = 60

logger = logging.getLogger(__name__)

Terms = NDArray[np.intp]

_CERTAIN = 16.0  # the log-odds of a term whose examples are all of one class
_BLOCK_CELLS = 1 << 24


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
        batches = row_slices(n_proteins, step=max(1, _CELLS // n_features))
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


def descend(
    features: Whitened, signed: Floats, penalty: Floats, start: Doubles, tol: float, max_iter: int
) -> tuple[Doubles, NDArray[np.intp]]:
    """L-BFGS for each term, which drops out once it expects to gain under `tol` of its loss.

    A term that is hard, as with outliers and a weak penalty, goes over to Newton's method
    after about as many steps as there are features, which is what that costs.

    Parameters
    ----------
    features : Whitened
    signed : ndarray of shape (n_proteins, n_terms)
        The weight of each example, negated for a negative.
    penalty : ndarray of shape (n_features,)
        The objective gains ``penalty @ model ** 2 / 2``.
    start : ndarray of shape (n_terms, n_features)

    Returns
    -------
    The models, and each term's number of steps, which is ``max_iter + 1`` if it ran out.
    """
    searches, X = Searches(start, penalty), features.values
    active, n_steps = np.arange(len(start)), np.zeros(len(start), np.intp)
    own, spare = signed, np.empty(signed.size, np.float32)
    for _ in range(min(max_iter + 1, _PATIENCE + X.shape[1])):
        first = X @ searches.trials[active].T
        second = spare[: first.size].reshape(first.shape)
        losses = log_loss(first, own, second)
        searches.gradients[active] = (X.T @ first).T
        searches.diagonals[active] = (features.squares.T @ second).T
        done = searches.advance(active, losses) <= tol
        if done.any():
            active, own = active[~done], own.compress(~done, axis=1)
        if not len(active):
            break
        n_steps[active] += 1
    models = searches.models.astype(float)
    # Outliers can hide a flat direction, so there Newton checks each term that it can afford to.
    doubtful = np.flatnonzero(features.has_outliers & (2 * n_steps >= X.shape[1]))
    for term in np.union1d(active, doubtful):
        column, left = signed[:, term].astype(float), max_iter + 1 - n_steps[term]
        n_steps[term] += _newton(X, column, penalty, models[term], tol, left)
    return models, n_steps


def _newton(X: Any, signed: Doubles, penalty: Floats, model: Doubles, tol: float, most: int) -> int:
    """Finish `model` in place by at most `most` Newton steps, and count them."""
    weights, signs = np.abs(signed), np.sign(signed)
    batches = row_slices(len(signed), step=max(1, _CELLS // len(model)))

    def margins_of(model: Doubles) -> Any:
        return signs * np.concatenate([X[rows] @ model for rows in batches])

    def loss_of(margins: Doubles, model: Doubles) -> Any:
        return weights @ np.logaddexp(0, -margins) + penalty @ model**2 / 2

    for n_steps in range(most):
        margins = margins_of(model)
        loss, wrong = loss_of(margins, model), expit(-margins)
        first, second = -signed * wrong, weights * wrong * (1 - wrong)
        gradient, hessian = penalty * model, np.diag(penalty + 1e-12 * loss)
        for rows in batches:
            gradient += first[rows] @ X[rows]
            hessian += X[rows].T @ (X[rows] * second[rows, None])
        step = np.linalg.solve(hessian, gradient)
        shift = margins_of(step)
        shares = (0.5**k for k in range(40) if step @ gradient > tol * loss)
        share = next(
            (t for t in shares if loss_of(margins - t * shift, model - t * step) < loss), 0
        )
        if not share:
            return n_steps
        model -= share * step
    return most


def fit_logistic(
    X: Any,
    Y: Any,
    *,
    C: float = 1.0,
    weights: Any = None,
    start: tuple[Doubles, Doubles] | None = None,
    tol: float = 1e-5,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> tuple[Doubles, Doubles]:
    """For each term, minimise ``C * sum(weights * log_loss) + coef @ coef / 2``.

    That is the objective of scikit-learn's ``LogisticRegression``: the intercept is free.
    A term whose examples are all of one class gets an intercept of -16 or 16.

    Parameters
    ----------
    X : dense or sparse matrix of shape (n_proteins, n_features)
    Y : dense or sparse 0/1 matrix of shape (n_proteins, n_terms)
    C : float
    weights : array or callable, optional
        One for each protein, or a dense or sparse matrix like `Y`, or a function that gives
        that matrix's columns for an array of terms. 0 leaves an example out.
    start : (coef, intercept), optional
        An earlier result to go on from.
    tol : float
        A term is done when it expects to gain less than this share of its objective.
    max_iter, n_jobs, verbose : int

    Returns
    -------
    coef : ndarray of shape (n_terms, n_features)
    intercept : ndarray of shape (n_terms,)
        The log-odds are ``X @ coef.T + intercept``.
    """
    return _fit(X, Y, weights, start, C, tol, max_iter, n_jobs, verbose)[:2]


def _fit(
    X: Any,
    Y: Any,
    weights: Any,
    start: tuple[Doubles, Doubles] | None,
    C: float,
    tol: float,
    max_iter: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Doubles, Doubles, NDArray[np.intp]]:
    require_positive("C", C)
    require_positive("tol", tol)
    require_count("max_iter", max_iter, 1)
    X = check_array(
        check_sparse_indices(X), accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X"
    )
    if max(X.max(), -X.min()) > 1e15:
        raise InputError("A feature is beyond 1e15 in size. Rescale it, or take its logarithm.")
    labels = label_matrix(Y).tocsc()
    check_consistent_length(X, labels)
    if weights is not None and not callable(weights):
        weights = (
            check_sparse_indices(weights).tocsc()
            if hasattr(weights, "tocsc")
            else np.asarray(weights)
        )
        require_weights(weights, labels.shape)
    n_terms = labels.shape[1]
    coef, intercept = np.empty((n_terms, X.shape[1])), np.empty(n_terms)
    if start is not None and tuple(map(np.shape, start)) != (coef.shape, intercept.shape):
        raise InputError(f"start must hold arrays of shapes {coef.shape} and {intercept.shape}.")
    with one_blas_thread():
        features = Whitened(X)
    width = 32 if sparse.issparse(features.values) else 128
    blocks = list(_blocks(labels, int(np.clip(_BLOCK_CELLS // max(X.shape), 8, width))))

    def task(terms: Terms) -> tuple[Any, ...]:
        begun = start and (start[0][terms], start[1][terms])
        own = weights[:, terms] if np.ndim(weights) == 2 else weights
        return features, labels[:, terms], own, terms, begun, C, tol, max_iter

    n_steps = np.empty(n_terms, np.intp)
    results = progress(
        run_tasks(_fit_block, map(task, blocks), n_jobs), verbose, "blocks", len(blocks)
    )
    for result, terms in zip(results, blocks, strict=True):
        coef[terms], intercept[terms], n_steps[terms] = result
    if n_unfinished := int((n_steps > max_iter).sum()):
        logger.warning(
            "%s did not converge. Raise max_iter or lower C.", counted(n_unfinished, "term")
        )
    return coef, intercept, n_steps.clip(max=max_iter)


def _blocks(labels: Any, width: int) -> Iterator[Terms]:
    """Terms of like frequency, which take about as long, with equal columns side by side."""
    fingerprints = np.random.default_rng(0).random(labels.shape[0]) @ labels
    order = np.lexsort((fingerprints, -np.diff(labels.indptr)))
    return (order[first : first + width] for first in range(0, len(order), width))


def _fit_block(
    features: Whitened,
    labels: Any,
    weights: Any,
    terms: Terms,
    start: tuple[Doubles, Doubles] | None,
    C: float,
    tol: float,
    max_iter: int,
) -> tuple[Doubles, Doubles, NDArray[np.intp]]:
    signed = np.where(labels.T.toarray(), np.float32(1), np.float32(-1))
    if callable(weights):
        require_weights(weights := weights(terms), labels.shape, allow_zeros=True)
    if weights is not None:
        signed *= as_dense(weights).T
    positive, negative = np.maximum(signed, 0).sum(axis=1), np.maximum(-signed, 0).sum(axis=1)
    models = np.zeros((len(terms), features.values.shape[1]))
    models[:, -1] = _CERTAIN * (np.sign(positive) - np.sign(negative))
    n_steps = np.zeros(len(terms), np.intp)
    is_new = np.r_[True, (signed[1:] != signed[:-1]).any(axis=1)]
    if len(own := np.flatnonzero(is_new & (positive > 0) & (negative > 0))):
        models[own, -1] = np.log(positive[own]) - np.log(negative[own])
        if start is not None:
            models[own] = features.inward(start[0][own], start[1][own])
        penalty = np.append(1 / (C * features.scale**2), 0).astype(np.float32)
        models[own], n_steps[own] = descend(
            features, signed[own].T.copy(), penalty, models[own], tol, max_iter
        )
    first = np.flatnonzero(is_new)[is_new.cumsum() - 1]
    return *features.outward(models[first]), n_steps[first]


class AllTermsLogistic(MultilabelClassifier):
    """One L2 logistic regression for each column of `Y`, blind to any hierarchy.

    The parameters are those of `fit_logistic`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms, n_features)
    intercept_, n_iter_ : ndarray of shape (n_terms,)
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, Y: Any, sample_weight: Any = None) -> Self:
        """Learn 0/1 labels. `sample_weight` is any of the `weights` of `fit_logistic`."""
        Y, weights = self._begin_fit(X, Y), align_rows(sample_weight, X, self)
        fit = _fit(checked_features(self, X, reset=True), Y, weights, None, **self.get_params())
        self.coef_, self.intercept_, self.n_iter_ = fit
        self.classes_ = np.arange(len(self.coef_))
        return self

    def decision_function(self, X: Any) -> NDArray[np.float32]:
        """Log-odds of shape (n_proteins, n_terms)."""
        check_is_fitted(self)
        X = checked_features(self, X, reset=False)
        result = np.empty((X.shape[0], len(self.coef_)), np.float32)
        coef = np.ascontiguousarray(self.coef_.T)  # float64, as raw features may cancel
        for rows in row_slices(len(result), result.size):
            result[rows] = X[rows] @ coef + self.intercept_
        return result

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Probabilities of shape (n_proteins, n_terms)."""
        scores = self.decision_function(X)
        return np.asarray(expit(scores, out=scores))

    def predict(self, X: Any) -> NDArray[Any]:
        """0/1 labels of shape (n_proteins, n_terms)."""
        return (self.decision_function(X) > 0).astype(self._label_dtype)

    def score(self, X: Any, y: Any) -> float:
        """Micro average precision."""
        scores, labels = self.predict_proba(X), self._test_labels(X, y)
        return float(rank_terms(labels, scores, "micro").average_precision)
