"""Clus-HMC and Clus-Ens: a tree, or a forest, that predicts all terms at once."""

import logging
from typing import Any, Self

import numpy as np

from hierfast.errors import InputError, counted
from hierfast.learn.groups import group_numbers
from hierfast.learn.parameters import require_count
from hierfast.learn.trees.estimator import TreeEstimator, count, protein_weights
from hierfast.learn.trees.growth import Sample
from hierfast.metrics.ranks import rank_terms
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)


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
