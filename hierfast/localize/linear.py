"""The four predictors with a linear model for each location: three SVMs and mPLR-Loc."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array
from scipy.special import expit

from hierfast._kernels.hinge import Machine
from hierfast.core.batches import progress, row_slices
from hierfast.core.checks import require_positive
from hierfast.core.containers import Doubles, Mask, Positions
from hierfast.core.folds import distinct_rows
from hierfast.core.parallel import count_threads, one_blas_thread, spread
from hierfast.errors import InputError, counted
from hierfast.learn.base import MatrixLike
from hierfast.localize.base import (
    CONSTANT_SCORE,
    Locator,
    ProbabilisticLocator,
    adaptive_margin,
    adaptive_probability,
    best_location,
    has_any,
    proteins_per_term,
)
from hierfast.localize.evaluation import AdaptiveLocator, FoldsOrLeaveOneOut
from hierfast.metrics.measures import ratio

logger = logging.getLogger(__name__)

# The SVMs' work is counted in stored terms read.
_SLICE = 1 << 25  # some tenths of a second, after which Ctrl-C gets through
_MAX_PASSES = 100_000
_MIN_SLICES = 30

# For mPLR-Loc's Newton solver.
_TOLERANCE = 1e-5  # on the last step of the log-odds
_MAX_STEPS = 500

MAX_VECTORS = 8192
"""The most distinct vectors in mPLR-Loc's leave-one-out. Its inverse Hessian then takes 768 MiB."""

_BLOCK = 64  # leave-one-out problems that are solved together
_LEAVE_ONE_OUT_TOLERANCE = 3e-4  # on the log-odds before the last step
_LEAVE_ONE_OUT_STEPS = 50


@dataclass(frozen=True, eq=False)
class DistinctVectors:
    """Training proteins, with those that have the same vector merged into counts.

    `inverse` is each protein's row of `vectors`. `positives` and `negatives` have a row for each
    location, which counts the proteins with each vector that are there, and that are not.
    """

    vectors: csr_array
    inverse: Positions
    positives: Doubles
    negatives: Doubles

    @classmethod
    def from_proteins(cls, X: csr_array, Y: Mask) -> Self:
        firsts, inverse = distinct_rows(X)
        positives = np.array([np.bincount(inverse, labels) for labels in Y.T], np.float64)
        return cls(X[firsts], inverse, positives, np.bincount(inverse) - positives)

    def leave_one_out_problems(self, labels: Mask) -> tuple[Positions, Mask, Positions]:
        """Find the distinct (vector, label) pairs to leave out of one location's training set.

        Returns their vectors, their labels, and each protein's index into them. A protein that is
        alone in its class has no pair, since no model can be trained without it, and its index
        is arbitrary.
        """
        keys = 2 * self.inverse + labels
        is_removable = np.bincount(labels)[labels.astype(np.intp)] > 1
        pairs = np.unique(keys[is_removable])
        return pairs // 2, pairs % 2 == 1, np.searchsorted(pairs, keys).clip(max=len(pairs) - 1)


class LinearLocator(Locator):
    """A linear model for each location, which can leave a protein out without starting afresh.

    Attributes
    ----------
    coef_ : ndarray of shape (n_locations, n_features)
        Each location's weight on each feature.
    intercept_ : ndarray of shape (n_locations,)
        Each location's score for an empty vector.
    """

    @abstractmethod
    def _solve(self, X: csr_array, Y: Mask) -> tuple[Doubles, Doubles]:
        """The coefficients and the intercept of each column of `Y`."""

    @abstractmethod
    def _solve_without_each(self, X: csr_array, Y: Mask, verbose: int) -> Doubles:
        """Each protein's scores from the models of all the others.

        A score is arbitrary if leaving the protein out leaves its location with one class.
        """

    def _prepare_fit(self, X: MatrixLike, Y: MatrixLike) -> tuple[csr_array, Mask]:
        X, Y = super()._prepare_fit(X, Y)
        self.coef_ = np.zeros((Y.shape[1], X.shape[1]))
        self.intercept_ = self.constants_.copy()
        return X, Y

    def _fit(self, X: csr_array, Y: Mask) -> None:
        self.coef_[self.learned_], self.intercept_[self.learned_] = self._solve(X, Y)

    def _scores(self, X: csr_array) -> Doubles:
        return np.asarray(X @ self.coef_[self.learned_].T + self.intercept_[self.learned_])

    def _leave_one_out(self, X: MatrixLike, Y: Mask, verbose: int) -> tuple[Doubles, Mask, Mask]:
        """What `locate` would give for each protein after training on all the others."""
        X, Y = self._prepare_fit(X, Y)
        scores = np.empty(Y.shape)
        if len(self.learned_):
            scores[:, self.learned_] = self._solve_without_each(X, Y[:, self.learned_], verbose)
        n_others = Y.sum(axis=0) - Y
        scores[n_others == 0], scores[n_others == len(Y) - 1] = -CONSTANT_SCORE, CONSTANT_SCORE
        usable = has_any(X, proteins_per_term(X) > 1)
        return scores, self._decide_without_each(scores, X, Y) & usable[:, None], usable

    def _decide_without_each(self, scores: Doubles, X: csr_array, Y: Mask) -> Mask:
        return self.decide(scores)


@dataclass(repr=False, eq=False)
class MGOASVM(LinearLocator):
    """A linear SVM for each location; predicts ``s > 0``, or else the best location.

    Each SVM minimises ``w @ w / 2 + C * sum(max(0, 1 - y * (X @ w + b)))``, as scikit-learn's
    ``SVC(kernel="linear")`` does.

    Parameters
    ----------
    C : float
        The cost of violating the margin.
    tol : float
        The largest violation of the optimality conditions, in units of the margin.
    n_jobs : int, optional
        The number of threads, by default one for each core.

    References
    ----------
    Wan, Mak and Kung (2012), BMC Bioinformatics 13:290.
    """

    C: float = 1.0
    _: KW_ONLY
    tol: float = 1e-4
    n_jobs: int | None = None

    def _solve(self, X: csr_array, Y: Mask) -> tuple[Doubles, Doubles]:
        svms = self._train(DistinctVectors.from_proteins(X, Y))
        return np.array([svm.weights for svm in svms]), np.array([svm.intercept for svm in svms])

    def _solve_without_each(self, X: csr_array, Y: Mask, verbose: int) -> Doubles:
        data = DistinctVectors.from_proteins(X, Y)
        svms = enumerate(progress(self._train(data), verbose, "locations"))
        return np.column_stack([self._refit_each(svm, data, k, Y[:, k]) for k, svm in svms])

    def _new_svm(self, data: DistinctVectors, location: int) -> Machine:
        costs = self.C * data.positives[location], self.C * data.negatives[location]
        return Machine(data.vectors, *costs, self.tol)

    def _train(self, data: DistinctVectors) -> list[Machine]:
        require_positive("C", self.C)
        require_positive("tol", self.tol)
        svms = [self._new_svm(data, location) for location in range(len(data.positives))]
        _converge(svms, data, count_threads(self.n_jobs))
        return svms

    def _refit_each(
        self, full: Machine, data: DistinctVectors, location: int, labels: Mask
    ) -> Doubles:
        """Each protein's score without it. Only a support vector changes the `full` solution."""
        vectors, is_positive, problem_of_protein = data.leave_one_out_problems(labels)
        positive_costs = self.C * (data.positives[location, vectors] - is_positive)
        negative_costs = self.C * (data.negatives[location, vectors] - ~is_positive)
        problems = list(zip(vectors.tolist(), positive_costs, negative_costs, strict=True))
        scores = np.array([*map(full.score, vectors.tolist()), 0])
        needed = [k for k, problem in enumerate(problems) if full.needs(*problem)]

        def make_worker() -> Callable[[int, int], float]:
            svm = self._new_svm(data, location)

            def refit(start: int, _: int) -> float:
                problem = problems[needed[start]]
                svm.resume_without(full, *problem)
                _converge([svm], data, 1)
                return svm.score(problem[0])

            return refit

        scores[needed] = spread(make_worker, len(needed), 1, count_threads(self.n_jobs))
        return scores[problem_of_protein]


class GOASVM(MGOASVM):
    """A linear SVM for each location, as in `MGOASVM`; predicts only the best location.

    Parameters
    ----------
    C, tol, n_jobs : optional
        As in `MGOASVM`.

    References
    ----------
    Wan and Mak (2015), section 5.3.2.
    """

    def decide(self, scores: ArrayLike) -> Mask:
        return best_location(scores)


class ADSVM(AdaptiveLocator, MGOASVM):
    """The SVMs of `MGOASVM`; predicts the best location and ``s > min(1, theta * top)``.

    If ``top``, the best score, is not positive, it predicts that location alone.

    Parameters
    ----------
    C : float
        The cost of violating the margin.
    theta : float, optional
        From 0 to 1. By default, the tenth with the best actual accuracy in cross-validation.
    cv : int, "loo" or splitter
        The folds that choose `theta`.
    tol, n_jobs : optional
        As in `MGOASVM`.

    References
    ----------
    Wan and Mak (2015), section 5.4.
    """

    thetas = tuple(tenths / 10 for tenths in range(11))

    def __init__(
        self,
        C: float = 1.0,
        theta: float | None = None,
        *,
        cv: FoldsOrLeaveOneOut = 5,
        tol: float = 1e-4,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(C, tol=tol, n_jobs=n_jobs)
        self.theta = theta
        self.cv = cv

    def _rule(self, scores: ArrayLike, theta: float) -> Mask:
        return adaptive_margin(scores, theta)


@dataclass(repr=False, eq=False)
class MPLRLoc(AdaptiveLocator, LinearLocator, ProbabilisticLocator):
    """A logistic regression for each location; predicts ``p > 0.5`` or ``p >= theta * top``.

    Each minimises ``sum(log_loss) + rho * w @ w / 2`` with a free intercept, as scikit-learn's
    ``LogisticRegression(C=1 / rho)`` does.

    Parameters
    ----------
    rho : float
        The strength of the penalty.
    theta : float, optional
        Above 0 and up to 1. By default, the tenth with the best actual accuracy in
        cross-validation.
    cv : int, "loo" or splitter
        The folds that choose `theta`.
    n_jobs : int, optional
        The number of threads for leave-one-out, by default one for each core.

    References
    ----------
    Wan and Mak (2015), section 5.5.
    """

    thetas = tuple(tenths / 10 for tenths in range(10, 0, -1))

    rho: float = 1.0
    theta: float | None = None
    _: KW_ONLY
    cv: FoldsOrLeaveOneOut = 5
    n_jobs: int | None = None

    def _rule(self, scores: ArrayLike, theta: float) -> Mask:
        return adaptive_probability(expit(np.asarray(scores, np.float64)), theta)

    def _solve(self, X: csr_array, Y: Mask) -> tuple[Doubles, Doubles]:
        require_positive("rho", self.rho)
        data = DistinctVectors.from_proteins(X[:, self.seen_], Y)
        coef = np.zeros((Y.shape[1], X.shape[1]))
        coef[:, self.seen_], intercept = _fit_newton_cg(data, self.rho)
        return coef, intercept

    def _solve_without_each(self, X: csr_array, Y: Mask, verbose: int) -> Doubles:
        data = DistinctVectors.from_proteins(X, Y)
        if data.vectors.shape[0] > MAX_VECTORS:
            raise InputError(
                f"Leave-one-out for mPLR-Loc takes up to {MAX_VECTORS:,} distinct vectors, and "
                f"there are {data.vectors.shape[0]:,}. Ask for a number of folds."
            )
        coef, intercept = self._solve(X, Y)
        scores = np.zeros(Y.shape)
        with one_blas_thread():
            for k in progress(range(Y.shape[1]), verbose, "locations"):
                log_odds = data.vectors @ coef[k] + intercept[k]
                solver = _LeaveOneOutSolver(data, k, log_odds, self.rho)
                scores[:, k] = solver.solve(Y[:, k], self.n_jobs)
        return scores


def _converge(svms: list[Machine], data: DistinctVectors, n_threads: int) -> None:
    """Train the `svms` a slice of work at a time, so that Ctrl-C gets through."""
    for _ in range(_MIN_SLICES + _MAX_PASSES * data.vectors.nnz // _SLICE):
        spread(lambda: lambda k, _: svms[k].train(_SLICE), len(svms), 1, n_threads)
        if all(svm.converged for svm in svms):
            return
    stuck = counted(sum(not svm.converged for svm in svms), "SVM")
    logger.warning("%s did not converge. Scale the features or lower C.", stuck)


class _LeaveOneOutSolver:
    """Solves one location's logistic regression without each protein in turn.

    A model is kept as its log-odds ``f = K @ a + b`` on the distinct vectors, where K is their
    Gram matrix and ``sum(a) = 0``. The gradient is ``g = counts * p - positives + rho * a``, and
    the Newton step is ``-H @ g``, where H is the inverse Hessian. Leaving out one protein changes
    H little. So the H of the full problem, at its solution `log_odds`, preconditions conjugate
    gradients for all the others, and a step for a block of them is one matrix product.
    """

    def __init__(self, data: DistinctVectors, location: int, log_odds: Doubles, rho: float) -> None:
        self.data, self.rho = data, rho
        self.positives = data.positives[location]
        self.counts = self.positives + data.negatives[location]
        p = _sigmoid(log_odds)
        self.weights = np.maximum(self.counts * p * (1 - p), 1e-12)
        inverse = self._inverse_hessian()
        self.inverse = inverse.astype(np.float32)  # enough for steps, whose errors are relative
        # One full Newton step gives the log-odds together with the matching ``rho * a``.
        target = self.weights * log_odds - (self.counts * p - self.positives)
        self.log_odds = inverse @ target
        self.rho_a = target - self.weights * self.log_odds

    def solve(self, labels: Mask, n_jobs: int | None) -> Doubles:
        """Each protein's log-odds under the model of the others."""
        vectors, is_positive, problem_of_protein = self.data.leave_one_out_problems(labels)

        def solve_block(start: int, stop: int) -> Doubles:
            return self._solve_block(vectors[start:stop], is_positive[start:stop])

        blocks = spread(lambda: solve_block, len(vectors), _BLOCK, count_threads(n_jobs))
        return np.concatenate([*blocks, [0]])[problem_of_protein]

    def _inverse_hessian(self) -> Doubles:
        """``inv(rho * inv(K) + W)``, a block of W at a time, and then with a free intercept."""
        vectors, n = self.data.vectors, len(self.weights)
        blocks = row_slices(n, step=2 * _BLOCK)
        inverse, transposed = np.empty((n, n)), vectors.T.tocsr() / self.rho
        for block in blocks:
            inverse[block] = (vectors[block] @ transposed).toarray()
        for block in blocks:  # Woodbury's identity, on and above the diagonal
            rows = np.hstack([inverse[: block.start, block].T, inverse[block, block.start :]])
            root = cholesky(rows[:, block] + np.diag(1 / self.weights[block]), lower=True)
            update = solve_triangular(root, rows, lower=True)
            for part in blocks:
                inverse[part, part.start :] -= update[:, part].T @ update[:, part.start :]
        for block in blocks:
            inverse[block, : block.start] = inverse[: block.start, block].T
        shift = 1 - inverse @ self.weights
        for block in blocks:
            inverse[block] += np.outer(shift[block] / (self.weights @ shift), shift)
        return inverse

    def _solve_block(self, vectors: Positions, is_positive: Mask) -> Doubles:
        """For each of `vectors`, its log-odds when one of its proteins is left out."""
        result, unsolved = np.empty(len(vectors)), np.arange(len(vectors))
        f, rho_a = (np.tile(it, (len(vectors), 1)) for it in (self.log_odds, self.rho_a))
        direction, rho_a_direction, last_step = np.zeros((3, *f.shape))
        last_decrement, longest = np.zeros(len(vectors)), np.ones(len(vectors))
        for _ in range(_LEAVE_ONE_OUT_STEPS):
            left_out = np.arange(len(unsolved)), vectors[unsolved]
            p = _sigmoid(f)
            expected = self.counts * p
            expected[left_out] -= p[left_out]
            gradient = expected - self.positives + rho_a
            gradient[left_out] += is_positive[unsolved]
            step = (gradient.astype(np.float32) @ self.inverse).astype(np.float64)
            decrement = np.vecdot(gradient, step)
            # Polak and Ribiere's direction for f, and the matching one for rho * a.
            beta = ratio(decrement - np.vecdot(gradient, last_step), last_decrement).clip(0)
            direction = beta[:, None] * direction - step
            rho_a_direction = beta[:, None] * rho_a_direction + self.weights * step - gradient
            curvature = np.vecdot(direction, expected * (1 - p) * direction + rho_a_direction)
            length = ratio(-np.vecdot(gradient, direction), curvature)
            longest, length = np.maximum(longest, length), _damp(length, direction)
            f += length[:, None] * direction
            rho_a += length[:, None] * rho_a_direction
            result[unsolved] = f[left_out]
            # Where the loss has flattened, H understates the distance left by about `longest`.
            is_active = longest * np.abs(step).max(axis=1) > _LEAVE_ONE_OUT_TOLERANCE
            if not is_active.any():
                return result
            unsolved, last_decrement, longest, f, rho_a, direction, rho_a_direction, last_step = (
                it[is_active]
                for it in (unsolved, decrement, longest, f, rho_a, direction, rho_a_direction, step)
            )
        result[unsolved] = self._refit(vectors[unsolved], is_positive[unsolved])
        return result

    def _refit(self, vectors: Positions, is_positive: Mask) -> Doubles:
        """Start afresh, for proteins that mattered so much that H is no guide without them."""
        left_out = vectors[:, None] == np.arange(len(self.counts))
        positives = self.positives - (left_out & is_positive[:, None])
        data = replace(self.data, positives=positives, negatives=self.counts - left_out - positives)
        coef, intercept = _fit_newton_cg(data, self.rho)
        return np.asarray((data.vectors[vectors] * coef).sum(axis=1) + intercept)


def _fit_newton_cg(data: DistinctVectors, rho: float) -> tuple[Doubles, Doubles]:
    """For each location, the w and b that minimise ``sum(log_loss) + rho * w @ w / 2``.

    The solver in `hierfast.core.logistic` forms the Hessian, which is too large for thousands of
    terms. scikit-learn's takes one location at a time, and at least twice as long on small sets.
    """
    X, counts = data.vectors, data.positives + data.negatives
    coef = np.zeros((len(data.positives), X.shape[1]))
    intercept = np.log(data.positives.sum(axis=1) / data.negatives.sum(axis=1))
    unsolved = np.arange(len(coef))
    for _ in range(_MAX_STEPS):
        p = _sigmoid(coef[unsolved] @ X.T + intercept[unsolved, None])
        residuals = counts[unsolved] * p - data.positives[unsolved]
        weights = np.maximum(counts[unsolved] * p * (1 - p), 1e-12)
        # Centring the vectors on their weighted mean separates the intercept's step from the rest.
        total_weight, total_residual = weights.sum(axis=1), residuals.sum(axis=1)
        centred = residuals - weights * (total_residual / total_weight)[:, None]
        step = _newton_step(X, weights, rho, centred @ X + rho * coef[unsolved])
        change = step @ X.T
        intercept_step = -(total_residual + (weights * change).sum(axis=1)) / total_weight
        change += intercept_step[:, None]
        length = _damp(np.ones(len(unsolved)), change)
        coef[unsolved] += length[:, None] * step
        intercept[unsolved] += length * intercept_step
        if not len(unsolved := unsolved[np.abs(change).max(axis=1) > _TOLERANCE]):
            return coef, intercept
    logger.warning("Logistic regression did not converge. Scale the features or raise rho.")
    return coef, intercept


def _newton_step(X: csr_array, weights: Doubles, rho: float, gradient: Doubles) -> Doubles:
    """Each location's Newton step, by conjugate gradients, to a twentieth of the first residual."""
    fractions = weights / weights.sum(axis=1, keepdims=True)
    step, residual, direction = np.zeros_like(gradient), -gradient, -gradient
    squared_norm = np.square(residual).sum(axis=1)
    goal = squared_norm / 400
    for _ in range(_MAX_STEPS):
        if (squared_norm <= goal).all():
            break
        change = direction @ X.T
        change -= (fractions * change).sum(axis=1, keepdims=True)
        hessian_product = (weights * change) @ X + rho * direction
        length = ratio(squared_norm, (direction * hessian_product).sum(axis=1))[:, None]
        step += length * direction
        residual = residual - length * hessian_product
        squared_norm, previous = np.square(residual).sum(axis=1), squared_norm
        direction = residual + ratio(squared_norm, previous)[:, None] * direction
    return step


def _damp(length: Doubles, change: Doubles) -> Doubles:
    """Shorten Newton steps, each `length` times a `change` of log-odds, so that none overshoots.

    The loss's curvature grows by at most the exponential of the change.
    """
    largest = np.abs(change).max(axis=1)
    return np.asarray(np.sign(length) * ratio(np.log1p(np.abs(length) * largest), largest))


def _sigmoid(log_odds: Doubles) -> Doubles:
    """The logistic function. SciPy's `expit` is not vectorised, and would take most of the time."""
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-700))))
