"""Clus-HMC and Clus-Ens: a tree, or a forest, that predicts all terms at once."""

import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from hierfast.core.checks import require_choice, require_count, require_fraction
from hierfast.core.containers import Doubles, Floats, Positions
from hierfast.core.folds import group_numbers
from hierfast.core.parallel import count_threads
from hierfast.errors import InputError, counted
from hierfast.learn.base import HierarchicalEstimator
from hierfast.learn.trees import Limits, Sample, grow, least_gains, rules, term_weights
from hierfast.metrics.ranks import rank_terms
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)


class TreeEstimator(HierarchicalEstimator):
    """Trees whose leaves hold the share of their proteins with each term."""

    criterion: str
    splitter: str
    w0: float
    max_features: float | str | None
    min_samples_leaf: float
    min_samples_split: float
    max_depth: int | None
    significance: float | None
    per_branch: bool
    random_state: Any
    n_jobs: int | None
    verbose: int

    @abstractmethod
    def _samples(self, random: np.random.RandomState, n_groups: int) -> list[Sample]:
        """One for each tree of a branch, given the number of groups that have weight."""

    def fit(self, X: Any, Y: Any, sample_weight: Any = None) -> Self:
        """Learn as `HierarchicalEstimator.fit` does, with a weight for each protein if given."""
        return self._check_and_fit(X, Y, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the fall in impurity, over all splits of all trees."""
        check_is_fitted(self)
        if not len(self.learned_):
            return np.zeros(self.n_features_in_)
        splits = self.trees_.nodes[self.trees_.nodes["feature"] >= 0]
        gains = np.bincount(splits["feature"], splits["gain"], self.n_features_in_)
        return np.asarray(gains / (gains.sum() or 1))

    def rules(
        self, feature_names: Sequence[str] | None = None, *, threshold: float = 0.5, tree: int = 0
    ) -> str:
        """One tree as text: the conditions of each leaf, and its most specific likely terms.

        Parameters
        ----------
        feature_names : sequence of str, optional
            By default the columns of the data frame that was fitted, or ``x0``, ``x1``, ...
        threshold : float
            The share of a leaf's proteins that must have a term. Leaves without such a term
            are left out, as are the terms that all training proteins have.
        tree : int
            Which of ``trees_.roots``.
        """
        check_is_fitted(self)
        require_fraction("threshold", threshold)
        if feature_names is None:
            numbered = [f"x{feature}" for feature in range(self.n_features_in_)]
            feature_names = getattr(self, "feature_names_in_", numbered)
        if len(feature_names) != self.n_features_in_:
            raise InputError(f"Give {self.n_features_in_:,} feature_names, one for each feature.")
        if self.learned_ontology_ is None:
            return ""
        if not (isinstance(tree, Integral) and 0 <= tree < len(self.trees_.roots)):
            raise InputError(f"tree is {tree!r}. Give 0 to {len(self.trees_.roots) - 1:,}.")
        return rules(self.trees_, tree, list(feature_names), self.learned_ontology_, threshold)

    def _fit(self, X: Any, Y: Any, sample_weight: Any = None, **_: Any) -> None:
        self._grow(X, Y, protein_weights(sample_weight, X.shape[0]), np.arange(X.shape[0]))

    def _grow(self, X: Any, Y: Any, weights: Doubles, groups: Positions) -> list[Sample]:
        """Set `trees_`, and return what tells which proteins each tree has seen."""
        n_weighted, n_groups = np.count_nonzero(weights), len(np.unique(groups[weights > 0]))
        samples = self._samples(check_random_state(self.random_state), n_groups)
        limits, branches = self._limits(int(n_weighted), X.shape[1]), self._branches()
        self._coverage = np.bincount(np.concatenate(branches)).astype(np.float32)
        self._n_samples = len(samples)
        self.trees_ = grow(
            X,
            Y,
            protein_weights=weights,
            groups=groups,
            term_weights=term_weights(self.ontology_, self.w0)[self.learned_],
            branches=branches,
            samples=samples,
            limits=limits,
            n_threads=count_threads(self.n_jobs),
            verbose=self.verbose,
        )
        return samples

    def _scores(self, X: Any) -> Floats:
        sums = self.trees_.sums(X, len(self.learned_), self.n_jobs)
        sums /= self._coverage * self._n_samples
        return sums

    def _branches(self) -> list[NDArray[np.int32]]:
        """The learned terms all together, or each of the topmost with its descendants."""
        terms = self.learned_ontology_
        assert terms is not None
        if not self.per_branch:
            return [np.arange(len(terms), dtype=np.int32)]
        tops = range(len(terms.roots))
        return [np.array([top, *terms.child_csr.reachable(top)], np.int32) for top in tops]

    def _limits(self, n_proteins: int, n_features: int) -> Limits:
        require_choice("criterion", self.criterion, "variance", "entropy")
        require_choice("splitter", self.splitter, "best", "random")
        _require_share("w0", self.w0)
        if self.significance is not None:
            _require_share("significance", self.significance)
        wanted = n_features if self.max_features is None else self.max_features
        if isinstance(wanted, str):
            require_choice("max_features", wanted, "sqrt", "log2")
            wanted = max(1, int((math.sqrt if wanted == "sqrt" else math.log2)(n_features)))
        depth = n_proteins if self.max_depth is None else self.max_depth
        require_count("max_depth", depth)
        leaf = count("min_samples_leaf", self.min_samples_leaf, n_proteins, math.ceil)
        split = count("min_samples_split", self.min_samples_split, n_proteins, math.ceil)
        return Limits(
            max_features=min(count("max_features", wanted, n_features), n_features),
            min_samples_leaf=min(leaf, n_proteins),
            min_samples_split=min(split, n_proteins + 1),
            max_depth=min(depth, n_proteins),
            random=self.splitter == "random",
            entropy=self.criterion == "entropy",
            least_gains=least_gains(self.significance, n_proteins),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def count(name: str, value: Any, whole: int, rounded: Callable[[float], int] = math.floor) -> int:
    """A parameter that is a count or, if it is no integer, a share of `whole`."""
    if isinstance(value, Integral):
        require_count(name, value)
        return int(value)
    _require_share(name, value, ", or a whole number")
    return max(1, rounded(value * whole))


def _require_share(name: str, value: object, other: str = "") -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise InputError(f"{name} is {value!r}. Give a number above 0 and up to 1{other}.")


def protein_weights(given: Any, n_proteins: int) -> Doubles:
    """Checked weights whose largest is 1, so that no sum of them overflows."""
    if given is None:
        return np.ones(n_proteins)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_proteins,) or weights.min() < 0 or not weights.any():
        raise InputError(
            f"sample_weight must have {n_proteins:,} numbers, one for each protein. "
            "No weight may be negative, and not all may be zero."
        )
    return np.asarray(weights / weights.max())


class HierarchicalForest(TreeEstimator):
    """Clus-Ens: the mean of predictive clustering trees (Schietgat et al., 2010).

    A split minimises ``sum(w[t] * variance(Y[:, t]))`` over the two children, where a term's
    weight is `w0` times the mean of its parents' weights. A leaf holds the mean labels of
    its proteins. Features may be sparse, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
    n_estimators : int
        The number of trees, or of trees for each branch.
    criterion : {"variance", "entropy"}
        "entropy" puts each term's binary entropy in place of its variance, as in Clare and
        King's multi-label C4.5. Its time grows with all the terms of a node, not with the ones.
    splitter : {"best", "random"}
        "random" draws one threshold for each feature, which gives extra trees.
    w0 : float in (0, 1]
    max_features : int, float, "sqrt", "log2" or None
        How many of the features that vary in a node are tried. None gives bagging.
    min_samples_leaf, min_samples_split : int or float
        A number of distinct proteins, or a share of all.
    max_depth : int, optional
    significance : float, optional
        Split only where an F-test of the fall in impurity passes at this level.
    bootstrap : bool
        Grow each tree on `max_samples` proteins, or groups, drawn with replacement.
    max_samples : int or float, optional
    oob_score : bool
        Score each training protein with the trees that did not draw it.
    per_branch : bool
        Grow separate trees for each topmost learned term and its descendants. A term in
        several branches gets their mean.
    random_state, n_jobs, verbose

    Attributes
    ----------
    trees_ : Trees
        Plain arrays, whose terms are those of `learned_ontology_`.
    feature_importances_ : ndarray of shape (n_features,)
    oob_decision_function_ : ndarray of shape (n_proteins, n_terms)
        Consistent out-of-bag scores. A protein that every tree drew gets `frequencies_`.
    oob_score_ : float
        Their micro average precision, without such proteins.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        n_estimators: int = 100,
        criterion: str = "variance",
        splitter: str = "best",
        w0: float = 0.75,
        max_features: float | str | None = "sqrt",
        min_samples_leaf: float = 3,
        min_samples_split: float = 2,
        max_depth: int | None = None,
        significance: float | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        per_branch: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.splitter = splitter
        self.w0 = w0
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.max_depth = max_depth
        self.significance = significance
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.per_branch = per_branch
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, Y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn as `HierarchicalEstimator.fit` does, with a weight for each protein if given.

        The bootstrap draws each of the `groups` whole, so it is out of bag as a whole.
        """
        self._check_and_fit(X, Y, sample_weight=sample_weight, groups=groups)
        if self.oob_score and not len(self.learned_):
            self.oob_score_ = np.nan
        return self

    def _samples(self, random: np.random.RandomState, n_groups: int) -> list[Sample]:
        n_draws = None
        if self.bootstrap:
            wanted = n_groups if self.max_samples is None else self.max_samples
            n_draws = count("max_samples", wanted, n_groups)
            if n_draws > n_groups:
                raise InputError(f"max_samples is {n_draws:,}. Give at most {n_groups:,}.")
        elif self.oob_score or self.max_samples is not None:
            raise InputError("oob_score and max_samples need bootstrap=True.")
        require_count("n_estimators", self.n_estimators)
        seeds = random.randint(2**63, size=self.n_estimators, dtype="u8")
        return [Sample(seed, n_draws) for seed in seeds.tolist()]

    def _fit(self, X: Any, Y: Any, sample_weight: Any = None, groups: Any = None, **_: Any) -> None:
        weights, groups = (
            protein_weights(sample_weight, X.shape[0]),
            group_numbers(groups, X.shape[0]),
        )
        samples = self._grow(X, Y, weights, groups)
        if not self.oob_score:
            return
        unseen = np.column_stack([sample.counts(weights, groups) == 0 for sample in samples])
        voting = np.tile(unseen, len(self.trees_.roots) // len(samples))
        n_votes = unseen.sum(axis=1, dtype=np.float32)
        scores = self.trees_.sums(X, Y.shape[1], self.n_jobs, voting)
        scores /= self._coverage
        scores /= np.maximum(n_votes, 1)[:, None]
        scores[n_votes == 0] = self.frequencies_[self.learned_]
        self.oob_decision_function_ = self._on_all_terms(scores)
        scored = np.flatnonzero(n_votes)
        if n_drawn := len(scores) - len(scored):
            logger.warning(
                "Every tree drew %s, whose out-of-bag scores are the terms' frequencies. "
                "Raise n_estimators.",
                counted(n_drawn, "protein"),
            )
        self.oob_score_ = np.nan
        if len(scored):
            scores = self.oob_decision_function_.take(self.learned_, axis=1)[scored]
            self.oob_score_ = float(rank_terms(Y[scored], scores, "micro").average_precision)


class HierarchicalTree(TreeEstimator):
    """Clus-HMC: one predictive clustering tree, stopped by an F-test (Vens et al., 2008).

    A node of ``n`` proteins is split if ``(n - 2) * gain / (impurity - gain)`` is significant
    under F(1, n - 2). Tune `significance` on held-out proteins, and read the tree with `rules`.
    The parameters and attributes are those of `HierarchicalForest`.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        significance: float | None = 0.05,
        criterion: str = "variance",
        splitter: str = "best",
        w0: float = 0.75,
        max_features: float | str | None = None,
        min_samples_leaf: float = 5,
        min_samples_split: float = 2,
        max_depth: int | None = None,
        per_branch: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.significance = significance
        self.criterion = criterion
        self.splitter = splitter
        self.w0 = w0
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.max_depth = max_depth
        self.per_branch = per_branch
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _samples(self, random: np.random.RandomState, n_groups: int) -> list[Sample]:
        return [Sample(int(random.randint(2**63, dtype="u8")), None)]
