"""Learners that score a protein by its similarity to the training proteins.

They are a vote of the nearest neighbours, and kernel ridge regression. Both have leave-one-out
scores that need no refitting.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.extmath import safe_sparse_dot

from hierfast.core.batches import concat, progress, row_slices
from hierfast.core.checks import require_choice, require_count, require_positive
from hierfast.core.containers import Doubles, Floats, Positions
from hierfast.core.folds import Seed, group_batches, sample_groups
from hierfast.core.parallel import map_rows, one_blas_thread, run_tasks
from hierfast.core.ranking import (
    filter_pairs,
    row_fractions,
    row_indices,
    top_k_per_row,
    with_values,
)
from hierfast.errors import InputError
from hierfast.learn.scaling import ScaledEstimator, top_variance_labels
from hierfast.ontology import Ontology

MAX_LANDMARKS = 1 << 14

_TIE_MARGIN = 1e-3  # neighbours as near as the last one share its vote, whatever their order
_BLOCK_PAIRS = 1 << 23
_JITTER = 1e-4  # keeps the equations solvable where landmarks coincide
_GRAM_ROWS, _LEAVE_OUT_ROWS = 1024, 256
_VALIDATION_PROTEINS = 768  # on which the penalty is chosen


@dataclass(repr=False, eq=False)
class NearestProfiles(ScaledEstimator):
    """The weighted mean of the labels of the nearest proteins, by cosine similarity.

    A neighbour weighs the square of how far its similarity exceeds the last neighbour's.
    Features may be sparse, of any scale, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    n_neighbors : int
        How many of the training proteins vote.
    relevance : float from 0 to 1
        How strongly features are weighted by what they explain of the labels.
    oob_score : bool
        Keep the leave-one-out scores in ``oob_decision_function_``.
    n_jobs : int, optional
        The number of threads, by default all cores.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    n_neighbors: int = 40
    relevance: float = 0.25
    oob_score: bool = False
    n_jobs: int | None = None

    def _fit_scaled(self, X: Any, Y: Any, groups: Positions) -> Floats | None:
        require_count("n_neighbors", self.n_neighbors)
        profiles = normalize(X, copy=False).T
        self.profiles_ = profiles.tocsr() if self.scaling_.is_sparse_ else profiles
        self.labels_ = Y.astype(np.float32)

        def left_out(rows: slice) -> Floats:
            return self._block_scores(X[rows], groups[rows, None] == groups)

        return map_rows(left_out, Y.shape[0], self.n_jobs) if self.oob_score else None

    def _block_scores(self, X: Any, excluded: Any = None) -> Floats:
        """`excluded` marks, for each protein, the training proteins that may not vote for it."""
        similarities = safe_sparse_dot(normalize(X), self.profiles_, dense_output=True)
        if excluded is not None:
            similarities[excluded] = -np.inf
        near, cutoffs = _most_similar(similarities, self.n_neighbors, _TIE_MARGIN)
        weights = with_values(near, (near.data - cutoffs[row_indices(near)]) ** 2)
        return np.asarray(weighted_vote(weights, self.labels_).astype(np.float32).toarray())


def weighted_vote(weights: Any, labels: Any) -> Any:
    """Return, for each query, the fraction of its neighbours' weight that has each term.

    `weights` is CSR of queries by neighbours, such as bit scores, and `labels` is CSR of
    neighbours by terms. A query without neighbours gets an empty row.
    """
    return row_fractions(weights) @ labels


def annotated_neighbours(weights: Any, labels: Any) -> Any:
    """Drop from CSR `weights` the neighbours whose row of CSR `labels` is empty."""
    return filter_pairs(weights, np.diff(labels.indptr)[weights.indices] > 0)


def nearest_neighbours(queries: Any, points: Any, k: int) -> Any:
    """Return as CSR the squared distances from each of `queries` to its `k` nearest `points`.

    Both are float32, and either dense or CSR. Sparse rows must have a length of 1, and are
    neighbours only if their product is positive. Ties go to the earlier point.
    """
    is_dense = isinstance(points, np.ndarray)
    half_squares = np.einsum("ij,ij->i", points, points) / 2 if is_dense else None

    def search(block: Any) -> Any:
        products = block @ points.T
        if not is_dense:
            near = top_k_per_row(filter_pairs(products, products.data > 0), k)
            return with_values(near, 2 - 2 * near.data)
        products -= half_squares
        near = top_k_per_row(_most_similar(products, k)[0], k)
        return with_values(near, (block**2).sum(axis=1)[row_indices(near)] - 2 * near.data)

    blocks = row_slices(queries.shape[0], step=_BLOCK_PAIRS // points.shape[0] + 1)
    return concat((search(queries[rows]) for rows in blocks), queries.shape[0])


def _most_similar(similarities: Floats, k: int, margin: float = 0) -> tuple[Any, Floats]:
    """Return as CSR the values that reach their row's cutoff, and those cutoffs.

    A cutoff is the row's `k`-th largest finite value less `margin`, so ties are all kept.
    """
    n_rows, width = similarities.shape
    last = max(width - k, 0)
    cutoffs = np.partition(similarities, last, axis=1)[:, last].copy()
    short = similarities[cutoffs == -np.inf]
    cutoffs[cutoffs == -np.inf] = short.min(axis=1, initial=np.inf, where=short > -np.inf)
    cutoffs -= margin
    rows, columns = np.divmod(np.flatnonzero(similarities >= cutoffs[:, None]), width)
    indptr = np.searchsorted(rows, np.arange(n_rows + 1))
    return csr_array((similarities[rows, columns], columns, indptr), (n_rows, width)), cutoffs


@dataclass(repr=False, eq=False)
class HierarchicalKernelRidge(ScaledEstimator):
    """Least squares on the 0/1 labels, with a kernel and a free intercept.

    It minimises ``|Y - K @ coef - intercept|^2 + alpha * trace(coef.T @ L @ coef)``, where
    ``K`` is the kernel between proteins and landmarks, and ``L`` that among the landmarks.
    Up to `n_components` proteins, all are landmarks and this is exact; beyond, it is
    Nystroem's approximation, and time grows linearly. A protein's leave-one-out residual is
    its residual over one minus its leverage, and likewise a group's by its block of the hat
    matrix. Scores are clipped to [0, 1].

    Features may be sparse, of any scale, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    kernel : {"rbf", "exponential"}
        ``exp(-gamma * d ** 2)`` or ``exp(-gamma * d)``, where ``d`` is the Euclidean
        distance in units of its root mean square.
    gamma : float
        How quickly the kernel falls with distance.
    cosine : bool
        Scale each protein's features to length 1, so that only their profile counts.
    alphas : sequence of float
        The penalties to choose from, by leave-one-out squared error.
    n_components : int
        The most landmarks, up to 16,384. Memory grows with its square.
    relevance : float from 0 to 1
        How strongly features are weighted by what they explain of the labels.
    oob_score : bool
        Keep the leave-one-out scores in ``oob_decision_function_``.
    random_state : int, RandomState or None
        The seed of the landmarks, and of the proteins on which the penalty is chosen.
    n_jobs, verbose : int, optional
        The number of threads, by default all cores, and whether to show a progress bar.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    kernel_ : callable
        The kernel between scaled features and the landmarks.
    coef_, intercept_ : ndarray of shape (n_landmarks, n_learned) and (n_learned,)
        Each learned term's weights on the landmarks, and its intercept.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    kernel: str = "rbf"
    gamma: float = 4.0
    cosine: bool = True
    alphas: tuple[float, ...] = (0.1, 0.4, 1, 2.5, 8, 30)
    n_components: int = 3000
    relevance: float = 0.25
    oob_score: bool = False
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit_scaled(self, X: Any, Y: Any, groups: Positions) -> Floats | None:
        self._check_parameters(X.shape[0])
        random = check_random_state(self.random_state)
        landmarks = np.sort(random.permutation(X.shape[0])[: self.n_components])
        validation = sample_groups(groups, _VALIDATION_PROTEINS, random)
        terms, squared = top_variance_labels(Y), self.kernel == "rbf"
        with one_blas_thread():
            self.kernel_ = LandmarkKernel(X[landmarks], squared, self.gamma, self.cosine)
            equations = NormalEquations(self.kernel_, X, Y, self.n_jobs)
            sample, labels = self.kernel_(X[validation]), Y[validation][:, terms].toarray()

        def error_of(alpha: float) -> float:
            factor = equations.factor(alpha)
            coef = equations.solve(factor, terms)
            residuals = labels - sample @ coef - equations.intercept(coef, terms)
            residuals = equations.left_out(factor, sample, residuals, groups[validation])
            return float((residuals**2).sum())

        errors = run_tasks(error_of, zip(self.alphas), self.n_jobs)
        best = np.argmin(list(progress(errors, self.verbose, "penalties", len(self.alphas))))
        self.alpha_ = self.alphas[best]
        with one_blas_thread():
            factor = equations.factor(self.alpha_)
            self.coef_ = map_rows(
                lambda some: equations.solve(factor, some).T.astype(np.float32, order="C"),
                Y.shape[1],
                self.n_jobs,
            ).T
            self.intercept_ = equations.intercept(self.coef_, slice(None)).astype(np.float32)

        def left_out(rows: Positions) -> Any:
            kernel, labels = self.kernel_(X[rows]), Y[rows].toarray()
            residuals = labels - self._fitted(kernel)
            return labels - equations.left_out(factor, kernel, residuals, groups[rows])

        if not self.oob_score:
            return None
        scores, parts = np.empty(Y.shape, np.float32), group_batches(groups, _LEAVE_OUT_ROWS)
        for part, rows in zip(run_tasks(left_out, zip(parts), self.n_jobs), parts, strict=True):
            scores[rows] = part
        return scores

    def _check_parameters(self, n_proteins: int) -> None:
        require_choice("kernel", self.kernel, "rbf", "exponential")
        require_positive("gamma", self.gamma)
        require_count("n_components", self.n_components)
        if min(self.n_components, n_proteins) > MAX_LANDMARKS:
            raise InputError(
                f"n_components is {self.n_components:,}, and the limit is {MAX_LANDMARKS:,}. "
                "Give fewer: all proteins are still learned from."
            )
        if np.ndim(self.alphas) != 1 or not len(self.alphas):
            raise InputError(f"alphas is {self.alphas!r}. Give one or more, such as (1, 10).")
        for alpha in self.alphas:
            require_positive("An alpha", alpha)

    def _block_scores(self, X: Any) -> Floats:
        return self._fitted(self.kernel_(X))

    def _fitted(self, kernel: Doubles) -> Floats:
        return np.asarray(kernel.astype(np.float32) @ self.coef_ + self.intercept_)


class LandmarkKernel:
    """The similarity of proteins to the `landmarks`, from their scaled features."""

    def __init__(self, landmarks: Any, squared: bool, gamma: float, cosine: bool) -> None:
        self.landmarks, self.squared, self.cosine = landmarks, squared, cosine
        self.points = self._points(landmarks)
        mean_square = euclidean_distances(self.points, squared=True).mean() + 1e-9
        self.rate = gamma / mean_square ** (1 if squared else 0.5)

    def __call__(self, X: Any) -> Doubles:
        distances = euclidean_distances(self._points(X), self.points, squared=self.squared)
        distances *= -self.rate
        return np.asarray(np.exp(distances, out=distances))

    def _points(self, X: Any) -> Any:
        return normalize(X.astype(float)) if self.cosine else X.astype(float)


class NormalEquations:
    """The centred normal equations, summed over blocks of proteins."""

    def __init__(self, kernel: LandmarkKernel, X: Any, Y: Any, n_jobs: int | None) -> None:
        def sums(rows: slice) -> tuple[Doubles, ...]:
            values = kernel(X[rows])
            return values.T @ values, Y[rows].T @ values, values.sum(axis=0)

        self.n_proteins, self.frequencies = X.shape[0], Y.mean(axis=0)
        self.penalty = kernel(kernel.landmarks)
        self.penalty[np.diag_indices_from(self.penalty)] += _JITTER
        parts = run_tasks(sums, zip(row_slices(self.n_proteins, step=_GRAM_ROWS)), n_jobs)
        self.gram, self.targets, total = next(parts)
        for gram, targets, more in parts:
            self.gram += gram
            self.targets += targets
            total += more
        self.means = total / self.n_proteins
        self.gram -= np.outer(total, self.means)
        self.targets -= np.outer(self.frequencies, total)

    def factor(self, alpha: float) -> Doubles:
        try:
            matrix = (self.gram + alpha * self.penalty).T  # symmetric, and now in LAPACK's order
            return cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            raise InputError(f"alpha={alpha:g} is lost in rounding. Give larger alphas.") from None

    def solve(self, factor: Doubles, terms: Any) -> Any:
        return cho_solve((factor, True), self.targets[terms].T, check_finite=False)

    def intercept(self, coef: Any, terms: Any) -> Any:
        return self.frequencies[terms] - self.means @ coef

    def left_out(self, factor: Doubles, kernel: Doubles, residuals: Any, groups: Positions) -> Any:
        """Return the `residuals` of the rows of `kernel` as if each of `groups` were left out."""
        whitened = solve_triangular(factor, (kernel - self.means).T, lower=True, check_finite=False)
        roots = np.c_[whitened.T, np.full(len(kernel), self.n_proteins**-0.5)]  # of the hat matrix
        result = residuals / (1 - (roots**2).sum(axis=1, keepdims=True))
        for group in np.flatnonzero(np.bincount(groups) > 1):
            rows = groups == group
            result[rows] = _group_residuals(roots[rows], residuals[rows])
        return result


def _group_residuals(roots: Doubles, residuals: Any) -> Any:
    """Solve ``(I - roots @ roots.T) @ x = residuals``, by Woodbury's identity if cheaper."""
    n_rows, width = roots.shape
    if n_rows <= width:
        return np.linalg.solve(np.eye(n_rows) - roots @ roots.T, residuals)
    return residuals + roots @ np.linalg.solve(np.eye(width) - roots.T @ roots, roots.T @ residuals)
