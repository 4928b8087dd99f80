"""L2 logistic regression for all terms at once."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from hierfast._kernels.logistic import Searches, log_loss
from hierfast.core.batches import BATCH_VALUES, progress, row_slices
from hierfast.core.checks import require_count, require_positive, require_weights
from hierfast.core.containers import (
    Doubles,
    Floats,
    Matrix,
    Positions,
    as_dense,
    check_sparse_indices,
)
from hierfast.core.logistic import fit_logistic_map
from hierfast.core.parallel import one_blas_thread, run_tasks
from hierfast.errors import InputError, counted
from hierfast.learn.base import (
    Labels,
    MatrixLike,
    MultilabelClassifier,
    align_rows,
    checked_features,
    label_matrix,
    micro_average_precision,
)

logger = logging.getLogger(__name__)

Weights: TypeAlias = "MatrixLike | Callable[[Positions], Matrix] | None"
Models = tuple[Doubles, Doubles]  # the coefficients and the intercepts

_MAX_ROTATED = 2048  # the eigenvectors of more features cost more than they save
_DENSE_FROM = 0.1  # the fraction of stored values from which BLAS beats a sparse product
_MAX_KURTOSIS = 30  # a column with more than this has outliers
_MIN_LBFGS_STEPS = 60  # a term gets this many, and one for each feature, before Newton's method
_CERTAIN = 16.0  # the log-odds of a term whose examples are all of one class
_BLOCK_VALUES = 1 << 24  # the most proteins or features times terms that are fitted together


@dataclass(repr=False, eq=False)
class AllTermsLogistic(MultilabelClassifier):
    """One L2 logistic regression for each column of `Y`, blind to any hierarchy.

    Parameters
    ----------
    C, tol, max_iter, n_jobs, verbose : optional
        As in `fit_logistic`, whose objective this minimises.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms, n_features)
        The coefficients.
    intercept_, n_iter_ : ndarray of shape (n_terms,)
        Each term's intercept, and the number of steps that it took.
    """

    C: float = 1.0
    _: KW_ONLY
    tol: float = 1e-05
    max_iter: int = 1000
    n_jobs: int | None = None
    verbose: int = 0

    def fit(self, X: MatrixLike, Y: Labels, sample_weight: Weights = None) -> Self:
        """Learn from features and labels.

        Parameters
        ----------
        X, Y, sample_weight : array-like or sparse matrix
            The features, the labels and the optional weights, as in `fit_logistic`.

        Returns
        -------
        self
            The fitted estimator.
        """
        Y, weights = self._begin_fit(X, Y), align_rows(sample_weight, X, self)
        self._solve(checked_features(self, X, reset=True), Y, weights)
        self.classes_ = np.arange(len(self.coef_))
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """Compute the log-odds of each term.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            ``X @ coef_.T + intercept_``, in float32.
        """
        check_is_fitted(self)
        features = checked_features(self, X, reset=False)
        result = np.empty((features.shape[0], len(self.coef_)), np.float32)
        coef = np.ascontiguousarray(self.coef_.T)  # float64, as raw features may cancel
        for rows in row_slices(len(result), result.size):
            result[rows] = features[rows] @ coef + self.intercept_
        return result

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Compute the probability of each term.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            The sigmoid of `decision_function`.
        """
        scores = self.decision_function(X)
        return np.asarray(expit(scores, out=scores))

    def predict(self, X: MatrixLike) -> Matrix:
        """Predict the terms whose probability is above 0.5.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            The 0/1 labels.
        """
        return (self.decision_function(X) > 0).astype(self._label_dtype)

    def score(self, X: MatrixLike, y: Labels) -> float:
        """Measure how well the probabilities rank the true terms.

        Parameters
        ----------
        X, y : array-like or sparse matrix
            The features and the labels.

        Returns
        -------
        float
            The micro average precision.
        """
        scores = self.predict_proba(X)
        return micro_average_precision(self._test_labels(X, y), scores)

    def _solve(self, X: Any, Y: Any, weights: Any, start: Models | None = None) -> None:
        """Fit blocks of terms in parallel, to checked features."""
        require_positive("C", self.C)
        require_positive("tol", self.tol)
        require_count("max_iter", self.max_iter, 1)
        if max(X.max(), -X.min()) > 1e15:
            raise InputError("A feature is beyond 1e15 in size. Rescale it, or take its logarithm.")
        labels = label_matrix(Y).tocsc()
        check_consistent_length(X, labels)
        if hasattr(weights, "tocsc"):
            require_weights(weights := check_sparse_indices(weights).tocsc(), labels.shape)
        elif weights is not None and not callable(weights):
            require_weights(weights := np.asarray(weights), labels.shape)
        n_terms = labels.shape[1]
        coef, intercept = np.empty((n_terms, X.shape[1])), np.empty(n_terms)
        if start is not None and tuple(map(np.shape, start)) != (coef.shape, intercept.shape):
            raise InputError(f"start must hold arrays of shapes {coef.shape} and {(n_terms,)}.")
        with one_blas_thread():
            features = _Whitened(X)
        width = 32 if sparse.issparse(features.values) else 128
        blocks = list(_blocks(labels, int(np.clip(_BLOCK_VALUES // max(X.shape), 8, width))))

        def task(terms: Positions) -> tuple[Any, ...]:
            warm_start = start and (start[0][terms], start[1][terms])
            own = weights[:, terms] if np.ndim(weights) == 2 else weights
            return self, features, labels[:, terms], own, terms, warm_start

        n_steps = np.empty(n_terms, np.intp)
        results = run_tasks(_fit_block, map(task, blocks), self.n_jobs)
        for terms, result in zip(progress(blocks, self.verbose, "blocks"), results, strict=True):
            coef[terms], intercept[terms], n_steps[terms] = result
        if n_unfinished := int((n_steps > self.max_iter).sum()):
            unfinished = counted(n_unfinished, "term")
            logger.warning("%s did not converge. Raise max_iter or lower C.", unfinished)
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, n_steps.clip(max=self.max_iter)


def fit_logistic(
    X: MatrixLike,
    Y: Labels,
    *,
    C: float = 1.0,
    weights: Weights = None,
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
    X : array-like or sparse matrix of shape (n_proteins, n_features)
        The features.
    Y : array-like or sparse matrix of shape (n_proteins, n_terms)
        The 0/1 labels.
    C : float
        The inverse strength of the penalty.
    weights : array or callable, optional
        One for each protein, or a dense or sparse matrix like `Y`, or a function that gives
        that matrix's columns for an array of terms. 0 leaves an example out.
    start : (coef, intercept), optional
        An earlier result to continue from.
    tol : float
        A term is done when it expects to gain less than this fraction of its objective.
    max_iter : int
        The most steps for a term. Those that need more are counted in a warning.
    n_jobs : int, optional
        The number of parallel jobs, by default one for each core.
    verbose : int
        If not 0, show a progress bar.

    Returns
    -------
    coef : ndarray of shape (n_terms, n_features)
        The coefficients.
    intercept : ndarray of shape (n_terms,)
        The log-odds are ``X @ coef.T + intercept``.
    """
    model = AllTermsLogistic(C, tol=tol, max_iter=max_iter, n_jobs=n_jobs, verbose=verbose)
    X = check_array(check_sparse_indices(X), "csr", dtype=[np.float64, np.float32], input_name="X")
    model._solve(X, Y, weights, start)
    return model.coef_, model.intercept_


class _Whitened:
    """The features, transformed so that L-BFGS converges in few steps.

    ``values = (X - centre) @ rotation / scale`` in float32, followed by a column of ones.
    The rotation is orthogonal, so an L2 penalty only changes by the `scale`. Dense
    features come out uncorrelated; of sparse ones, only the mostly nonzero are centred.

    `squares` holds the squared values, from which the diagonal of the Hessian is computed. If
    no column has outliers, one column of ones approximates them, which saves a product.
    """

    def __init__(self, X: Any) -> None:
        n_proteins, n_features = X.shape
        self.rotation: Doubles | None = None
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
        batches = row_slices(n_proteins, step=BATCH_VALUES // n_features)
        self.centre = np.zeros(n_features)
        self.centre = sum(self._rotated(X[rows]).sum(axis=0) for rows in batches) / n_proteins
        if n_features <= _MAX_ROTATED:
            parts = (self._rotated(X[rows]) for rows in batches)
            self.rotation = np.linalg.eigh(sum(part.T @ part for part in parts))[1]
        self.values, squares = np.ones((n_proteins, n_features + 1), np.float32), 0
        for rows in batches:
            self.values[rows, :-1] = part = self._rotated(X[rows])
            squares += np.square(part).sum(axis=0)
        self.scale = _scale(squares, n_proteins)
        self.values[:, :-1] /= self.scale.astype(np.float32)
        fourth = sum(np.square(np.square(self.values[rows])).sum(axis=0) for rows in batches)
        self.has_outliers = np.max(fourth) > _MAX_KURTOSIS * n_proteins
        self.squares = np.square(self.values if self.has_outliers else self.values[:, -1:])

    def __sizeof__(self) -> int:
        return 4 * int(self.values.size)  # Dask sends what is large only once

    def to_whitened(self, coef: Doubles, intercept: Doubles) -> Doubles:
        """Convert models of the features to models of `values`, one in each row."""
        rotated = coef if self.rotation is None else coef @ self.rotation
        return np.column_stack([rotated * self.scale, intercept + coef @ self.centre])

    def from_whitened(self, models: Doubles) -> Models:
        """Undo `to_whitened`."""
        coef = models[:, :-1] / self.scale
        coef = coef if self.rotation is None else coef @ self.rotation.T
        return coef, models[:, -1] - coef @ self.centre

    def _rotated(self, X: Any) -> Any:
        centred = as_dense(X) - self.centre
        return centred if self.rotation is None else centred @ self.rotation


def _scale(squares: Any, n_proteins: int) -> Any:
    """Return each column's root mean square. Tiny columns are left to the penalty."""
    return np.maximum(np.sqrt(squares / n_proteins), 1e-6)


def _blocks(labels: Any, width: int) -> Iterator[Positions]:
    """Group terms of similar frequency, which take equally long. Equal columns become adjacent."""
    fingerprints = np.random.default_rng(0).random(labels.shape[0]) @ labels
    order = np.lexsort((fingerprints, -np.diff(labels.indptr)))
    return (order[first : first + width] for first in range(0, len(order), width))


def _fit_block(
    how: AllTermsLogistic, features: _Whitened, labels: Any, weights: Any, terms: Any, start: Any
) -> tuple[Doubles, Doubles, Positions]:
    """Return the coefficients, intercepts and steps of `terms`. Equal neighbours share a fit."""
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
            models[own] = features.to_whitened(start[0][own], start[1][own])
        models[own], n_steps[own] = _fit_lbfgs(how, features, signed[own].T.copy(), models[own])
    first = np.flatnonzero(is_new)[is_new.cumsum() - 1]
    return *features.from_whitened(models[first]), n_steps[first]


def _fit_lbfgs(
    how: AllTermsLogistic, features: _Whitened, signed: Floats, start: Doubles
) -> tuple[Doubles, Positions]:
    """Run L-BFGS for a block of terms, each until it expects to gain under `tol` of its loss.

    A hard term, as with outliers and a weak penalty, switches to Newton's method after about
    as many steps as there are features, which is what one Newton step costs.

    `signed` has a column of weights for each term, negated for its negative examples. Returns
    a model in each row, and each term's steps, which are ``max_iter + 1`` if it ran out.
    """
    tol, max_iter = how.tol, how.max_iter
    penalty = np.append(1 / (how.C * features.scale**2), 0).astype(np.float32)
    searches, X = Searches(start, penalty), features.values
    active, n_steps = np.arange(len(start)), np.zeros(len(start), np.intp)
    own, spare = signed, np.empty(signed.size, np.float32)
    for _ in range(min(max_iter + 1, _MIN_LBFGS_STEPS + X.shape[1])):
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
    to_check = np.flatnonzero(features.has_outliers & (2 * n_steps >= X.shape[1]))
    for term in np.union1d(active, to_check):
        y, weights, left = signed[:, term] > 0, abs(signed[:, term]), max_iter + 1 - n_steps[term]
        fit = fit_logistic_map(
            X.T, y, 0, penalty, weights, start=models[term], tol=tol, max_iter=left
        )
        models[term], n_steps[term] = fit.coef, n_steps[term] + fit.n_steps
    return models, n_steps
