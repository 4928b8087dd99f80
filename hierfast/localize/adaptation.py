"""Single-label algorithms that were adapted to several labels, for comparison."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, kron, vstack
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from hierfast.learn.parameters import require_count, require_positive
from hierfast.learn.trees.forest import HierarchicalForest
from hierfast.localize.base import Locator
from hierfast.localize.logistic import LogOddsLocator
from hierfast.localize.rules import Doubles, Sets
from hierfast.localize.transformation import log_odds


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
        self.coef_ = np.zeros((Y.shape[1], X.shape[1]))
        if (Y.any(axis=1) & ~Y.all(axis=1)).any():
            self.coef_ = self._rank(X, Y)
        scores = X @ self.coef_.T
        self.threshold_ = Ridge(1e-3).fit(scores, _best_thresholds(scores, Y))

    def _rank(self, X: Any, Y: Sets) -> Doubles:
        """Each pair is an example for one SVM over all locations' weights side by side."""
        unit, n_pairs = np.eye(Y.shape[1]), Y.sum(axis=1) * (~Y).sum(axis=1)
        pairs, weights = [], []
        for true, false in np.argwhere(Y.T @ ~Y):
            proteins = np.flatnonzero(Y[:, true] & ~Y[:, false])
            pairs.append(kron(csr_array(unit[[true]] - unit[[false]]), X[proteins], format="csr"))
            weights.append(1 / n_pairs[proteins])
        # LinearSVC needs a second class, and a zero vector in it changes nothing.
        examples = vstack([*pairs, csr_array((1, pairs[0].shape[1]))], format="csr")
        examples.indices, examples.indptr = (
            it.astype(np.int32) for it in (examples.indices, examples.indptr)
        )
        weight = np.concatenate([*weights, [1]])
        machine = LinearSVC(
            loss="hinge", C=self.C, fit_intercept=False, tol=1e-2, max_iter=100_000, random_state=0
        ).fit(examples, np.arange(len(weight)) < len(weight) - 1, weight)
        return np.asarray(machine.coef_.reshape(Y.shape[1], -1))

    def _scores(self, X: Any) -> Doubles:
        scores = X[:, self.seen_] @ self.coef_[:, :-1].T + self.coef_[:, -1]
        return np.asarray(scores - self.threshold_.predict(scores)[:, None])


def _best_thresholds(scores: Doubles, Y: Sets) -> Doubles:
    """For each protein, the middle of the gap between scores that leaves the fewest errors."""
    order = np.argsort(-scores, axis=1)
    ranked, true = (np.take_along_axis(it, order, axis=1) for it in (scores, Y))
    n_taken = np.pad(np.where(true, 1, -1).cumsum(axis=1), [(0, 0), (1, 0)]).argmax(axis=1)
    ends, rows = np.hstack([ranked[:, :1] + 1, ranked, ranked[:, -1:] - 1]), np.arange(len(Y))
    return np.asarray((ends[rows, n_taken] + ends[rows, n_taken + 1]) / 2)
