"""What a single tree and a forest share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from hierfast._kernels.threads import count_threads
from hierfast.errors import InputError
from hierfast.labelled import Places
from hierfast.learn.base import Doubles, Floats, HierarchicalEstimator
from hierfast.learn.parameters import require_count
from hierfast.learn.trees.growth import Limits, Sample, grow, least_gains, term_weights
from hierfast.learn.trees.rules import rules
from hierfast.methods.method import require_choice, require_fraction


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

    def _grow(self, X: Any, Y: Any, weights: Doubles, groups: Places) -> list[Sample]:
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
