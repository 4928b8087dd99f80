"""Predictors with a linear model for each location, and the SVMs among them."""

import logging
from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from hierfast._kernels.hinge import Machine
from hierfast.core.batches import progress
from hierfast.core.checks import require_positive
from hierfast.core.containers import Doubles
from hierfast.core.parallel import count_threads, spread
from hierfast.errors import counted
from hierfast.localize.base import (
    CERTAIN,
    Locator,
    Sets,
    adaptive_margin,
    best_location,
    has_any,
    location_sets,
    proteins_with,
)
from hierfast.localize.evaluation import HeldOut, hold_out, inner_folds

logger = logging.getLogger(__name__)

# Work is counted in stored terms read.
_SLICE = 1 << 25  # some tenths of a second, after which Ctrl-C gets through
_MOST_PASSES = 100_000
_LEAST_SLICES = 30


@dataclass(frozen=True, eq=False)
class Distinct:
    """Training proteins, grouped by their vector.

    Attributes
    ----------
    vectors : CSR array of shape (n_vectors, n_features)
    places : ndarray of shape (n_proteins,)
        Each protein's row of `vectors`.
    positives, negatives : ndarray of shape (n_locations, n_vectors)
        How many proteins with the vector are at the location, and how many are not.
    """

    vectors: Any
    places: NDArray[np.intp]
    positives: Doubles
    negatives: Doubles

    @classmethod
    def of(cls, X: Any, Y: Sets) -> Self:
        """Group `checked_vectors` and their labels."""
        numbers: dict[bytes, int] = {}
        rows = (
            X.indices[start:stop].tobytes() + X.data[start:stop].tobytes()
            for start, stop in pairwise(X.indptr.tolist())
        )
        places = np.array([numbers.setdefault(row, len(numbers)) for row in rows])
        vectors = X[np.unique(places, return_index=True)[1]]

        positives = np.array([np.bincount(places, labels) for labels in Y.T], np.float64)
        return cls(vectors, places, positives, np.bincount(places) - positives)

    def removals(self, labels: Sets) -> tuple[NDArray[np.intp], Sets, NDArray[np.intp]]:
        """The different ways to leave a protein out of one location, while both classes remain.

        Returns their vectors and labels, and each protein's way. One that is alone in its class
        gets some other's.
        """
        keys = 2 * self.places + labels
        has_company = np.bincount(labels)[labels.astype(np.intp)] > 1
        ways = np.unique(keys[has_company])
        return ways // 2, ways % 2 == 1, np.searchsorted(ways, keys).clip(max=len(ways) - 1)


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


class MGOASVM(LinearLocator):
    """A linear SVM for each location; predicts ``s > 0``, or else the best location.

    Each SVM minimises ``w @ w / 2 + C * sum(max(0, 1 - y * (X @ w + b)))``, as scikit-learn's
    ``SVC(kernel="linear")`` does. Wan, Mak and Kung, BMC Bioinformatics 13:290 (2012).

    Parameters
    ----------
    C : float
    tol : float
        The largest violation of the optimality conditions, in units of the margin.
    n_jobs : int, optional
    """

    def __init__(self, C: float = 1.0, *, tol: float = 1e-4, n_jobs: int | None = None) -> None:
        self.C = C
        self.tol = tol
        self.n_jobs = n_jobs

    def _solve(self, X: Any, Y: Sets) -> tuple[Doubles, Doubles]:
        machines = self._trained(Distinct.of(X, Y))
        return np.array([m.weights for m in machines]), np.array([m.intercept for m in machines])

    def _solve_without_each(self, X: Any, Y: Sets, verbose: int) -> Doubles:
        data = Distinct.of(X, Y)
        machines = enumerate(progress(self._trained(data), verbose, "locations"))
        return np.column_stack([self._refitted(it, data, k, Y[:, k]) for k, it in machines])

    def _machine(self, data: Distinct, location: int) -> Machine:
        costs = self.C * data.positives[location], self.C * data.negatives[location]
        return Machine(data.vectors, *costs, self.tol)

    def _trained(self, data: Distinct) -> list[Machine]:
        require_positive("C", self.C)
        require_positive("tol", self.tol)
        machines = [self._machine(data, location) for location in range(len(data.positives))]
        _converge(machines, data, count_threads(self.n_jobs))
        return machines

    def _refitted(self, whole: Machine, data: Distinct, location: int, labels: Sets) -> Doubles:
        """Each protein's score without it. Only a support vector changes the solution."""
        vectors, is_positive, ways = data.removals(labels)
        positive = self.C * (data.positives[location, vectors] - is_positive)
        negative = self.C * (data.negatives[location, vectors] - ~is_positive)
        removals = list(zip(vectors.tolist(), positive.tolist(), negative.tolist(), strict=True))
        scores = np.array([*map(whole.score, vectors.tolist()), 0])
        needed = [way for way, removal in enumerate(removals) if whole.needs(*removal)]

        def make_worker() -> Any:
            machine = self._machine(data, location)

            def refit(way: int, _: int) -> float:
                machine.resume_without(whole, *removals[needed[way]])
                _converge([machine], data, 1)
                return machine.score(removals[needed[way]][0])

            return refit

        scores[needed] = spread(make_worker, len(needed), 1, count_threads(self.n_jobs))
        return scores[ways]


def _converge(machines: list[Machine], data: Distinct, n_threads: int) -> None:
    for _ in range(_LEAST_SLICES + _MOST_PASSES * data.vectors.nnz // _SLICE):
        spread(lambda: lambda k, _: machines[k].train(_SLICE), len(machines), 1, n_threads)
        if all(machine.converged for machine in machines):
            return
    stuck = counted(sum(not machine.converged for machine in machines), "SVM")
    logger.warning("%s did not converge. Scale the features or lower C.", stuck)


class GOASVM(MGOASVM):
    """The SVMs of `MGOASVM`, with its parameters; predicts only the best location.

    Wan and Mak (2015), section 5.3.2.
    """

    def decide(self, scores: ArrayLike) -> Sets:
        return best_location(scores)


class ADSVM(AdaptiveLocator, MGOASVM):
    """The SVMs of `MGOASVM`; predicts the best location and ``s > min(1, theta * top)``.

    If ``top``, the best score, is not positive, it predicts that location alone.
    Wan and Mak (2015), section 5.4.

    Parameters
    ----------
    C, tol, n_jobs
        As for `MGOASVM`.
    theta : float from 0 to 1, optional
        By default, the tenth with the best actual accuracy in cross-validation.
    cv : int, "loo" or splitter
        The folds for that.
    """

    thetas = tuple(tenths / 10 for tenths in range(11))

    def __init__(
        self,
        C: float = 1.0,
        theta: float | None = None,
        *,
        cv: Any = 5,
        tol: float = 1e-4,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(C, tol=tol, n_jobs=n_jobs)
        self.theta = theta
        self.cv = cv

    def _rule(self, scores: ArrayLike, theta: float) -> Sets:
        return adaptive_margin(scores, theta)
