"""GOASVM, mGOASVM and AD-SVM: the same linear SVMs under three rules."""

import logging
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hierfast._kernels.hinge import Machine
from hierfast._kernels.threads import count_threads, spread
from hierfast.errors import counted
from hierfast.learn.parameters import require_positive
from hierfast.learn.progress import shown
from hierfast.localize.distinct import Distinct
from hierfast.localize.linear import AdaptiveLocator, LinearLocator
from hierfast.localize.rules import Doubles, Sets, adaptive_margin, best_location

logger = logging.getLogger(__name__)

# Work is counted in stored terms read.
_SLICE = 1 << 25  # some tenths of a second, after which Ctrl-C gets through
_MOST_PASSES = 100_000
_LEAST_SLICES = 30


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
        machines = enumerate(shown(self._trained(data), verbose, "locations"))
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
