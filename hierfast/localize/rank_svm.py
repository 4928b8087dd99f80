"""Rank-SVM: a pairwise ranking loss over the locations, and a learned threshold."""

import logging
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from sklearn.linear_model import Ridge

from hierfast._kernels import hinge
from hierfast._kernels.threads import stop_if_abandoned
from hierfast.learn.parameters import require_positive
from hierfast.localize.base import Locator
from hierfast.localize.rules import Doubles, Sets

logger = logging.getLogger(__name__)

_TOLERANCE = 5e-3  # in units of the margin
_MOST_PASSES = 100_000
_SLICE = 1 << 22  # stored terms read, after which Ctrl-C gets through


class RankSVM(Locator):
    """A linear function for each location, trained so that true ones outrank the others.

    It minimises ``sum(w @ w) / 2 + C * sum(mean(max(0, 1 - s[true] + s[false])))``, with the mean
    over a protein's pairs of locations (Elisseeff and Weston). The intercepts are penalised too.
    A ranking is no set, so a linear regression learns each protein's best threshold from its
    scores, and `decision_function` is the score less that.
    """

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def _fit(self, X: Any, Y: Sets) -> None:
        require_positive("C", self.C)
        X = hstack([X[:, self.seen_], csr_array(np.ones((len(Y), 1)))], format="csr")
        self.coef_ = _rank(X, Y, self.C)
        scores = X @ self.coef_.T
        self.threshold_ = Ridge(1e-3).fit(scores, _best_thresholds(scores, Y))

    def _scores(self, X: Any) -> Doubles:
        scores = X[:, self.seen_] @ self.coef_[:, :-1].T + self.coef_[:, -1]
        return np.asarray(scores - self.threshold_.predict(scores)[:, None])


def _rank(X: Any, Y: Sets, C: float) -> Doubles:
    """The weights of each location. Pairs that rest at a bound are set aside until the end."""
    random = np.random.default_rng(0)
    # Pairs are shuffled only within a slice, so each slice gets a fair sample of the proteins.
    having = random.permutation(np.argwhere(Y).astype(np.int32))
    size = _SLICE * len(Y) // (X.nnz * Y.shape[1]) + 1
    blocks = [_pairs(having[at : at + size], Y) for at in range(0, len(having), size)]
    costs = C / np.maximum(Y.sum(axis=1) * (~Y).sum(axis=1), 1)
    ranker = hinge.Ranker(X, Y.shape[1], np.concatenate(blocks), costs)
    ends = np.cumsum([0, *map(len, blocks)])
    slack, active = np.inf, []
    for _ in range(_MOST_PASSES):
        if is_whole := slack == np.inf:
            active = [np.arange(start, stop) for start, stop in pairwise(ends)]
        worst = 0.0
        for k, order in enumerate(active):
            stop_if_abandoned()
            random.shuffle(order)
            n_kept, slope = ranker.sweep(order, slack)
            active[k], worst = order[:n_kept], max(worst, slope)
        if is_whole and worst <= _TOLERANCE:
            break
        slack = worst if worst > _TOLERANCE else np.inf
    else:
        logger.warning("Rank-SVM did not converge. Scale the features or lower C.")
    return np.array(ranker.weights).T


def _pairs(having: NDArray[np.int32], Y: Sets) -> NDArray[np.int32]:
    """Each protein and location of `having`, with each location that the protein lacks."""
    rows, lacking = np.nonzero(~Y[having[:, 0]])
    return np.column_stack([having[rows], lacking.astype(np.int32)])


def _best_thresholds(scores: Doubles, Y: Sets) -> Doubles:
    """For each protein, the middle of the gap between scores that leaves the fewest errors."""
    order = np.argsort(-scores, axis=1)
    ranked, true = (np.take_along_axis(it, order, axis=1) for it in (scores, Y))
    n_taken = np.pad(np.where(true, 1, -1).cumsum(axis=1), [(0, 0), (1, 0)]).argmax(axis=1)
    ends, rows = np.hstack([ranked[:, :1] + 1, ranked, ranked[:, -1:] - 1]), np.arange(len(Y))
    return np.asarray((ends[rows, n_taken] + ends[rows, n_taken + 1]) / 2)
