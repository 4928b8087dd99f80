"""Predictors with a linear model for each location, and those whose rule adapts."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from hierfast.localize.base import CERTAIN, Locator, has_any, proteins_with
from hierfast.localize.evaluation import HeldOut, hold_out, inner_folds
from hierfast.localize.measures import location_sets
from hierfast.localize.rules import Doubles, Sets


class LinearLocator(Locator):
    """A linear model for each location, which can leave a protein out without starting afresh.

    Attributes
    ----------
    coef_ : ndarray of shape (n_locations, n_features)
    intercept_ : ndarray of shape (n_locations,)
    """

    @abstractmethod
    def _solve(self, X: Any, Y: Sets) -> tuple[Doubles, Doubles]:
        """The coefficients and the intercept of each column of `Y`."""

    @abstractmethod
    def _solve_without_each(self, X: Any, Y: Sets, verbose: int) -> Doubles:
        """Each protein's scores from the others' models. Only those matter whose location
        keeps both classes."""

    def _start(self, X: Any, Y: Any) -> tuple[Any, Sets]:
        X, labels = super()._start(X, Y)
        self.coef_ = np.zeros((labels.shape[1], X.shape[1]))
        self.intercept_ = self.constants_.copy()
        return X, labels

    def _fit(self, X: Any, Y: Sets) -> None:
        self.coef_[self.learned_], self.intercept_[self.learned_] = self._solve(X, Y)

    def _scores(self, X: Any) -> Doubles:
        return np.asarray(X @ self.coef_[self.learned_].T + self.intercept_[self.learned_])

    def _leave_one_out(self, X: Any, Y: Sets, verbose: int) -> HeldOut:
        X, Y = self._start(X, Y)
        scores = np.empty(Y.shape)
        if self.learned_.any():
            scores[:, self.learned_] = self._solve_without_each(X, Y[:, self.learned_], verbose)
        others = Y.sum(axis=0) - Y
        scores[others == 0], scores[others == len(Y) - 1] = -CERTAIN, CERTAIN
        usable = has_any(X, proteins_with(X) > 1)
        return HeldOut(scores, self._decide_without_each(scores, X, Y) & usable[:, None], usable, Y)

    def _decide_without_each(self, scores: Doubles, X: Any, Y: Sets) -> Sets:
        return self.decide(scores)


class AdaptiveLocator(LinearLocator):
    """A predictor whose rule has a `theta`, which inner cross-validation chooses unless given.

    Attributes
    ----------
    theta_ : float
    """

    thetas: ClassVar[tuple[float, ...]]
    """The values to choose from. Of equally good ones, the first wins."""
    theta: float | None
    cv: Any

    @abstractmethod
    def _rule(self, scores: ArrayLike, theta: float) -> Sets: ...

    def decide(self, scores: ArrayLike) -> Sets:
        if self.theta is None:
            check_is_fitted(self)
        return self._rule(scores, self.theta_ if self.theta is None else self.theta)

    def fit(self, X: Any, Y: Any) -> Self:
        if self.theta is not None:
            self._rule([0], self.theta)  # refuses a bad value before the work
        super().fit(X, Y)
        self.theta_ = self._choose_theta(X, location_sets(Y)) if self.theta is None else self.theta
        return self

    def best_theta(self, held: HeldOut) -> float:
        """The one of `thetas` with the highest actual accuracy on these scores."""
        trial = clone(self)
        return max(self.thetas, key=lambda it: held.decided_by(trial.set_params(theta=it)).n_exact)

    def _choose_theta(self, X: Any, Y: Sets) -> float:
        if (Y[0] == Y).all():
            return self.thetas[0]
        trial = clone(self).set_params(theta=self.thetas[0])
        return self.best_theta(hold_out(trial, X, Y, inner_folds(self.cv, len(Y))))

    def _decide_without_each(self, scores: Doubles, X: Any, Y: Sets) -> Sets:
        if self.theta is not None:
            return self.decide(scores)
        # Sets shrink as theta grows, so most proteins get one set whatever the others choose.
        sets, strictest = (self._rule(scores, end(self.thetas)) for end in (min, max))
        for protein in np.flatnonzero((sets != strictest).any(axis=1)):
            others = np.arange(len(Y)) != protein
            sets[protein] = self._rule(scores[protein], self._choose_theta(X[others], Y[others]))
        return sets
