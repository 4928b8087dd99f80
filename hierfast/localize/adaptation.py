"""Single-label algorithms that were adapted to several labels, for comparison."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hierfast.learn.parameters import require_count
from hierfast.learn.trees.forest import HierarchicalForest
from hierfast.localize.base import Locator, LogOddsLocator, log_odds
from hierfast.localize.rules import Doubles, Sets


class AdaBoostMH(Locator):
    """Real AdaBoost.MH (Schapire and Singer), whose stumps ask whether a feature is above 0.

    Each (protein, location) pair has a weight. A round takes the term with the least
    ``sum(sqrt(W+ * W-))`` over the locations and the stump's two sides, where W+ and W- are the
    weights of positives and negatives, and votes ``log(W+ / W-) / 2``. Centre real-valued
    features first.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features, n_learned)
    intercept_ : ndarray of shape (n_learned,)
        The stumps' votes, summed.
    """

    def __init__(self, n_rounds: int = 100) -> None:
        self.n_rounds = n_rounds

    def _fit(self, X: Any, Y: Sets) -> None:
        require_count("n_rounds", self.n_rounds)
        terms = np.flatnonzero(self.seen_) if X.nnz else [0]
        having = csr_array((X[:, terms] > 0).T, dtype=np.float64)
        signs, weights = np.where(Y, 1.0, -1.0), np.full(Y.shape, 1 / Y.size)
        self.coef_, self.intercept_ = np.zeros((X.shape[1], Y.shape[1])), np.zeros(Y.shape[1])
        for _ in range(self.n_rounds):
            by_class = weights * Y, weights * ~Y
            present = [having @ part for part in by_class]
            absent = [(a.sum(axis=0) - b).clip(0) for a, b in zip(by_class, present, strict=True)]
            best = np.add(*(np.sqrt(a * b).sum(axis=1) for a, b in (present, absent))).argmin()
            yes, no = (
                np.log((a[best] + 1 / Y.size) / (b[best] + 1 / Y.size)) / 2
                for a, b in (present, absent)
            )
            self.coef_[terms[best]] += yes - no
            self.intercept_ += no
            weights = weights * np.exp(-signs * np.where(having[[best]].T.toarray(), yes, no))
            weights /= weights.sum()

    def _scores(self, X: Any) -> Doubles:
        return np.asarray((X > 0) @ self.coef_ + self.intercept_)


class EntropyTree(LogOddsLocator):
    """One tree whose splits minimise the sum of the locations' entropies (Clare and King).

    Its leaves hold at least `min_samples_leaf` proteins; it is not pruned further.
    """

    def __init__(self, min_samples_leaf: int = 5) -> None:
        self.min_samples_leaf = min_samples_leaf

    def _fit(self, X: Any, Y: Sets) -> None:
        self.model_ = HierarchicalForest(
            None,
            n_estimators=1,
            criterion="entropy",
            max_features=None,
            min_samples_leaf=self.min_samples_leaf,
            bootstrap=False,
            random_state=0,
        ).fit(X, Y)

    def _scores(self, X: Any) -> Doubles:
        return log_odds(self.model_.predict_proba(X))
