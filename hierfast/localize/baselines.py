"""General multi-label methods, for comparison with the predictors of locations."""

import logging
import math
import warnings
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import logit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression, Ridge, orthogonal_mp
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.utils import check_random_state

from hierfast._kernels import hinge
from hierfast.core.batches import row_slices
from hierfast.core.checks import require_count, require_positive
from hierfast.core.containers import Doubles, Mask
from hierfast.core.folds import Seed
from hierfast.core.parallel import stop_if_abandoned
from hierfast.errors import InputError
from hierfast.learn.base import label_powerset
from hierfast.learn.forest import HierarchicalForest
from hierfast.localize.base import Locator, ProbabilisticLocator

logger = logging.getLogger(__name__)

_MIN_PROBABILITY = 1e-15  # keeps logarithms finite

# For Rank-SVM.
_TOLERANCE = 5e-3  # in units of the margin
_MAX_PASSES = 100_000
_SLICE = 1 << 22  # stored terms read, after which Ctrl-C gets through


@dataclass(repr=False, eq=False)
class _Reduction(Locator):
    """A predictor that reduces the problem to ones that `estimator` can solve."""

    estimator: BaseEstimator | None = None

    def _classifier(self) -> BaseEstimator:
        if self.estimator is None:
            return LogisticRegression(max_iter=1000)
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                f"{self.estimator!r} has no predict_proba. Wrap it in CalibratedClassifierCV, or "
                "use MGOASVM for binary relevance with SVMs."
            )
        return clone(self.estimator)


class BinaryRelevance(_Reduction, ProbabilisticLocator):
    """One classifier for each location, trained without regard to the others.

    Parameters
    ----------
    estimator : classifier, optional
        Any of scikit-learn's that has ``predict_proba`` and takes sparse input. The default is
        ``LogisticRegression``.
    """

    def _fit(self, X: csr_array, Y: Mask) -> None:
        self.model_ = MultiOutputClassifier(self._classifier()).fit(X, Y)

    def _scores(self, X: csr_array) -> Doubles:
        return _log_odds(np.column_stack([p[:, 1] for p in self.model_.predict_proba(X)]))


class LabelPowerset(_Reduction):
    """One class for each set of locations seen in training; predicts the likeliest set.

    A location's score is the log of the ratio of the likeliest sets with it and without it.

    Parameters
    ----------
    estimator : classifier, optional
        As in `BinaryRelevance`.
    """

    def _fit(self, X: csr_array, Y: Mask) -> None:
        self.sets_, classes = label_powerset(Y)
        self.model_ = self._classifier().fit(X, classes)

    def _scores(self, X: csr_array) -> Doubles:
        logs = np.log(self.model_.predict_proba(X).clip(_MIN_PROBABILITY))
        logs[np.arange(len(logs)), logs.argmax(axis=1)] += 1e-9  # a tie must not mix two sets
        return np.column_stack(
            [logs[:, has].max(axis=1) - logs[:, ~has].max(axis=1) for has in self.sets_.T]
        )


@dataclass(repr=False, eq=False)
class ClassifierChains(_Reduction, ProbabilisticLocator):
    """A chain of classifiers, each of which also sees the locations before it in a random order.

    Parameters
    ----------
    estimator : classifier, optional
        As in `BinaryRelevance`.
    n_chains : int
        How many chains to train. Their probabilities are averaged.
    random_state : int, RandomState or None
        The seed of the orders.
    """

    _: KW_ONLY
    n_chains: int = 10
    random_state: Seed = 0

    def _fit(self, X: csr_array, Y: Mask) -> None:
        require_count("n_chains", self.n_chains)
        random = check_random_state(self.random_state)
        orders = (random.permutation(Y.shape[1]).tolist() for _ in range(self.n_chains))
        chains = (ClassifierChain(self._classifier(), order=order) for order in orders)
        self.chains_ = [chain.fit(X, Y.astype(np.int8)) for chain in chains]

    def _scores(self, X: csr_array) -> Doubles:
        return _log_odds(np.mean([chain.predict_proba(X) for chain in self.chains_], axis=0))


@dataclass(repr=False, eq=False)
class CompressiveSensing(Locator):
    """Ridge regression on random projections of the labels, decoded by matching pursuit.

    A location's score is its decoded label minus 0.5.

    Parameters
    ----------
    n_components : int, optional
        The number of projections; by default, three for every four locations.
    alpha : float
        The ridge penalty.
    random_state : int, RandomState or None
        The seed of the projections.
    """

    n_components: int | None = None
    _: KW_ONLY
    alpha: float = 1.0
    random_state: Seed = 0

    def _fit(self, X: csr_array, Y: Mask) -> None:
        size = math.ceil(0.75 * Y.shape[1]) if self.n_components is None else self.n_components
        require_count("n_components", size)
        require_positive("alpha", self.alpha)
        code = check_random_state(self.random_state).normal(size=(size, Y.shape[1]))
        self.code_ = code / np.linalg.norm(code, axis=0)
        self.sparsity_ = min(size, int(Y.sum(axis=1).max()))
        self.model_ = Ridge(self.alpha).fit(X, Y @ self.code_.T)

    def _scores(self, X: csr_array) -> Doubles:
        coded = self.model_.predict(X).reshape(X.shape[0], -1)
        with warnings.catch_warnings():  # most proteins need fewer locations than `sparsity_`
            warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended prematurely")
            labels = orthogonal_mp(self.code_, coded.T, n_nonzero_coefs=self.sparsity_)
        return np.asarray(labels.reshape(-1, X.shape[0]).T - 0.5)


@dataclass(repr=False, eq=False)
class AdaBoostMH(Locator):
    """Real AdaBoost.MH (Schapire and Singer), whose stumps ask whether a feature is above 0.

    Each (protein, location) pair has a weight. A round takes the term with the least
    ``sum(sqrt(W+ * W-))`` over the locations and the stump's two sides, where W+ and W- are the
    weights of positives and negatives, and votes ``log(W+ / W-) / 2``. Centre real-valued
    features first.

    Parameters
    ----------
    n_rounds : int
        The number of stumps.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features, n_learned)
        The summed change in the stumps' votes when a feature is above 0.
    intercept_ : ndarray of shape (n_learned,)
        Their summed votes when no feature is.
    """

    n_rounds: int = 100

    def _fit(self, X: csr_array, Y: Mask) -> None:
        require_count("n_rounds", self.n_rounds)
        terms = np.flatnonzero(self.seen_) if X.nnz else [0]
        has_term = (X[:, terms] > 0).T.tocsr().astype(np.float64)
        signs, weights = np.where(Y, 1.0, -1.0), np.full(Y.shape, 1 / Y.size)
        self.coef_, self.intercept_ = np.zeros((X.shape[1], Y.shape[1])), np.zeros(Y.shape[1])
        for _ in range(self.n_rounds):
            by_class = weights * Y, weights * ~Y
            present = [has_term @ part for part in by_class]
            absent = [(a.sum(axis=0) - b).clip(0) for a, b in zip(by_class, present, strict=True)]
            best = np.add(*(np.sqrt(a * b).sum(axis=1) for a, b in (present, absent))).argmin()
            if_present, if_absent = (
                np.log((a[best] + 1 / Y.size) / (b[best] + 1 / Y.size)) / 2
                for a, b in (present, absent)
            )
            self.coef_[terms[best]] += if_present - if_absent
            self.intercept_ += if_absent
            votes = np.where(has_term[[best]].T.toarray(), if_present, if_absent)
            weights = weights * np.exp(-signs * votes)
            weights /= weights.sum()

    def _scores(self, X: csr_array) -> Doubles:
        return np.asarray((X > 0) @ self.coef_ + self.intercept_)


@dataclass(repr=False, eq=False)
class EntropyTree(ProbabilisticLocator):
    """One tree whose splits minimise the sum of the locations' entropies (Clare and King).

    Parameters
    ----------
    min_samples_leaf : int
        The fewest proteins in a leaf. The tree is not pruned further.
    """

    min_samples_leaf: int = 5

    def _fit(self, X: csr_array, Y: Mask) -> None:
        self.model_ = HierarchicalForest(
            None,
            n_estimators=1,
            criterion="entropy",
            max_features=None,
            min_samples_leaf=self.min_samples_leaf,
            bootstrap=False,
            random_state=0,
        ).fit(X, Y)

    def _scores(self, X: csr_array) -> Doubles:
        return _log_odds(self.model_.predict_proba(X))


@dataclass(repr=False, eq=False)
class RankSVM(Locator):
    """A linear function for each location, trained so that true ones outrank the others.

    It minimises ``sum(w @ w) / 2 + C * sum(mean(max(0, 1 - s[true] + s[false])))``, with the mean
    over a protein's pairs of locations (Elisseeff and Weston). The intercepts are penalised too.
    To cut the ranking into a set, a linear regression learns each protein's best threshold from
    its scores, and `decision_function` is the score minus that threshold.

    Parameters
    ----------
    C : float
        The cost of a pair that is ranked wrongly.
    """

    C: float = 1.0

    def _fit(self, X: csr_array, Y: Mask) -> None:
        require_positive("C", self.C)
        X = hstack([X[:, self.seen_], csr_array(np.ones((len(Y), 1)))], format="csr")
        self.coef_ = _fit_ranking(X, Y, self.C)
        scores = X @ self.coef_.T
        self.threshold_ = Ridge(1e-3).fit(scores, _best_thresholds(scores, Y))

    def _scores(self, X: csr_array) -> Doubles:
        scores = X[:, self.seen_] @ self.coef_[:, :-1].T + self.coef_[:, -1]
        return np.asarray(scores - self.threshold_.predict(scores)[:, None])


def _log_odds(probabilities: NDArray[np.floating]) -> Doubles:
    """Log-odds that are finite even for a probability of 0 or 1."""
    clipped = np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY, dtype=np.float64)
    return np.asarray(logit(clipped))


def _fit_ranking(X: csr_array, Y: Mask, C: float) -> Doubles:
    """Rank-SVM's weights for each location, by coordinate descent on the dual with shrinking.

    Pairs whose multiplier rests at a bound are skipped until the others have converged.
    """
    random = np.random.default_rng(0)
    # Pairs are shuffled only within a slice, so each slice gets a fair sample of the proteins.
    positives = random.permutation(np.argwhere(Y).astype(np.int32))
    size = _SLICE * len(Y) // (X.nnz * Y.shape[1]) + 1
    blocks = [_pairs(positives[rows], Y) for rows in row_slices(len(positives), step=size)]
    costs = C / np.maximum(Y.sum(axis=1) * (~Y).sum(axis=1), 1)
    ranker = hinge.Ranker(X, Y.shape[1], np.concatenate(blocks), costs)
    ends = np.cumsum([0, *map(len, blocks)])
    slack, active = np.inf, []
    for _ in range(_MAX_PASSES):
        if is_full_pass := slack == np.inf:
            active = [np.arange(start, stop) for start, stop in pairwise(ends)]
        worst = 0.0
        for k, order in enumerate(active):
            stop_if_abandoned()
            random.shuffle(order)
            n_kept, slope = ranker.sweep(order, slack)
            active[k], worst = order[:n_kept], max(worst, slope)
        if is_full_pass and worst <= _TOLERANCE:
            break
        slack = worst if worst > _TOLERANCE else np.inf
    else:
        logger.warning("Rank-SVM did not converge. Scale the features or lower C.")
    return np.array(ranker.weights).T


def _pairs(positives: NDArray[np.int32], Y: Mask) -> NDArray[np.int32]:
    """Extend each (protein, true location) row with each location that the protein lacks."""
    rows, lacking = np.nonzero(~Y[positives[:, 0]])
    return np.column_stack([positives[rows], lacking.astype(np.int32)])


def _best_thresholds(scores: Doubles, Y: Mask) -> Doubles:
    """For each protein, the middle of the gap between scores that leaves the fewest errors."""
    order = np.argsort(-scores, axis=1)
    ranked, true = (np.take_along_axis(it, order, axis=1) for it in (scores, Y))
    n_taken = np.pad(np.where(true, 1, -1).cumsum(axis=1), [(0, 0), (1, 0)]).argmax(axis=1)
    ends, rows = np.hstack([ranked[:, :1] + 1, ranked, ranked[:, -1:] - 1]), np.arange(len(Y))
    return np.asarray((ends[rows, n_taken] + ends[rows, n_taken + 1]) / 2)
