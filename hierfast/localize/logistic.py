"""mPLR-Loc: penalised logistic regression for each location."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from hierfast.errors import InputError
from hierfast.learn.parameters import require_positive
from hierfast.learn.progress import shown
from hierfast.learn.tasks import one_blas_thread
from hierfast.localize.base import LogOddsLocator
from hierfast.localize.distinct import Distinct
from hierfast.localize.linear import AdaptiveLocator
from hierfast.localize.newton import fit_by_newton
from hierfast.localize.newton_without import MAX_VECTORS, SharedHessian
from hierfast.localize.rules import Doubles, Sets, adaptive_probability


class MPLRLoc(AdaptiveLocator, LogOddsLocator):
    """A logistic regression for each location; predicts ``p > 0.5`` or ``p >= theta * top``.

    Each minimises ``sum(log_loss) + rho * w @ w / 2`` with a free intercept, as scikit-learn's
    ``LogisticRegression(C=1 / rho)`` does. Wan and Mak (2015), section 5.5.

    Parameters
    ----------
    rho : float
    theta : float above 0 and up to 1, optional
        By default, the tenth with the best actual accuracy in cross-validation.
    cv : int, "loo" or splitter
        The folds for that.
    n_jobs : int, optional
        Threads for leave-one-out.
    """

    thetas = tuple(tenths / 10 for tenths in range(10, 0, -1))

    def __init__(
        self,
        rho: float = 1.0,
        theta: float | None = None,
        *,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.rho = rho
        self.theta = theta
        self.cv = cv
        self.n_jobs = n_jobs

    def _rule(self, scores: ArrayLike, theta: float) -> Sets:
        return adaptive_probability(expit(np.asarray(scores, np.float64)), theta)

    def _solve(self, X: Any, Y: Sets) -> tuple[Doubles, Doubles]:
        require_positive("rho", self.rho)
        data, coef = Distinct.of(X[:, self.seen_], Y), np.zeros((Y.shape[1], X.shape[1]))
        coef[:, self.seen_], intercept = fit_by_newton(data, self.rho)
        return coef, intercept

    def _solve_without_each(self, X: Any, Y: Sets, verbose: int) -> Doubles:
        data = Distinct.of(X, Y)
        if data.vectors.shape[0] > MAX_VECTORS:
            raise InputError(
                f"Leave-one-out for mPLR-Loc takes up to {MAX_VECTORS:,} distinct vectors, and "
                f"there are {data.vectors.shape[0]:,}. Ask for a number of folds."
            )
        coef, intercept = self._solve(X, Y)
        scores = np.zeros(Y.shape)
        with one_blas_thread():
            for k in shown(range(Y.shape[1]), verbose, "locations"):
                newton = SharedHessian(data, k, data.vectors @ coef[k] + intercept[k], self.rho)
                scores[:, k] = newton.without_each(Y[:, k], self.n_jobs)
        return scores
