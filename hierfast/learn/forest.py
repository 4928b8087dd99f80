"""Predictive clustering trees: Clus-HMC and Clus-Ens, which predict all terms at once."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from itertools import pairwise
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.special import betainccinv
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from hierfast._kernels.growth import Columns, DenseColumns, Grower, SparseColumns
from hierfast._kernels.leaves import Router
from hierfast.core.checks import require_choice, require_count, require_fraction
from hierfast.core.containers import Doubles, Floats, Mask, Positions, check_sparse_indices
from hierfast.core.folds import Seed, group_numbers
from hierfast.core.parallel import count_threads, spread, stop_if_abandoned
from hierfast.core.propagation import most_specific
from hierfast.core.ranking import filter_pairs
from hierfast.errors import InputError, counted
from hierfast.learn.base import HierarchicalEstimator, Labels, MatrixLike, micro_average_precision
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

NODE = np.dtype(
    [
        ("threshold", "f8"),  # values up to it go left
        ("next", "i8"),  # the left child, which the right one follows; in a leaf, its number
        ("feature", "i4"),  # -1 in a leaf
        ("any_missing", "i2"),  # whether some of its training proteins lacked the feature
        ("missing_left", "i2"),
        ("size", "i4"),  # in distinct training proteins
        ("gain", "f4"),  # the fall in impurity
    ]
)

_CHUNK_PAIRS = 1 << 14  # pairs of a protein and a tree that a thread routes at a time
_RANKED_AT_ONCE = 1 << 16
_SPARSE_DENSITY = 0.1  # an array with at most this fraction of nonzero values is made sparse
_DAMAGED = "The arrays of these trees are damaged. Fit the model again."

Condition = tuple[float, float, bool]
"""(low, high, missing): holds if ``low < value <= high``, or if `missing` and the value is NaN."""


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees as flat arrays, which start at ``nodes[roots]``.

    Leaf ``i`` has the terms ``terms[starts[i]:starts[i + 1]]``. The same slice of `shares`
    holds the fraction of the leaf's proteins that have each of them.
    """

    nodes: NDArray[np.void]
    roots: NDArray[np.int64]
    starts: NDArray[np.int64]
    terms: NDArray[np.int32]
    shares: NDArray[np.float32]

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join `parts` into one forest. The list is emptied, to free each part once copied."""
        counts = [(len(p.nodes), len(p.roots), len(p.starts) - 1, len(p.terms)) for p in parts]
        node, root, leaf, pair = np.sum(counts, axis=0).tolist()
        whole = cls(
            np.empty(node, NODE),
            np.empty(root, np.int64),
            np.zeros(leaf + 1, np.int64),
            np.empty(pair, np.int32),
            np.empty(pair, np.float32),
        )
        for n_nodes, n_roots, n_leaves, n_pairs in reversed(counts):
            part = parts.pop()
            node, root = node - n_nodes, root - n_roots
            leaf, pair = leaf - n_leaves, pair - n_pairs
            nodes = whole.nodes[node : node + n_nodes]
            nodes[:] = part.nodes
            nodes["next"] += np.where(nodes["feature"] < 0, leaf, node)
            whole.roots[root : root + n_roots] = part.roots + node
            whole.starts[leaf : leaf + n_leaves + 1] = part.starts + pair
            whole.terms[pair : pair + n_pairs] = part.terms
            whole.shares[pair : pair + n_pairs] = part.shares
        return whole

    def sums(self, X: Any, n_terms: int, n_jobs: int | None, voting: Mask | bool = True) -> Floats:
        """Add up each protein's leaves over all trees, or over those in its row of `voting`."""
        n_proteins, n_trees = X.shape[0], len(self.roots)
        sums = np.zeros((n_proteins, n_terms), np.float32)
        votes = np.broadcast_to(voting, (n_proteins, n_trees))

        def make_worker() -> Callable[[int, int], None]:
            router = Router(self, X.shape[1])

            def work(start: int, stop: int) -> None:
                rows, leaves = X[start:stop], np.empty((stop - start, n_trees), np.int64)
                if isinstance(rows, np.ndarray):
                    is_valid = router.dense(np.ascontiguousarray(rows, np.float64), leaves)
                else:
                    is_valid = router.sparse(rows.astype(np.float64), leaves)
                own_votes = votes[start:stop].view("u1")
                if not (is_valid and router.add(leaves, own_votes, sums[start:stop])):
                    raise InputError(_DAMAGED)

            return work

        chunk = min(_CHUNK_PAIRS // max(n_trees, 1) + 1, 512)
        spread(make_worker, n_proteins, chunk, count_threads(n_jobs))
        return sums


class TreeEstimator(HierarchicalEstimator):
    """Trees whose leaves hold the fraction of their proteins that have each term.

    A subclass has the parameters of `HierarchicalTree`, and its `_fit` calls `_grow`.
    """

    def fit(self, X: MatrixLike, Y: Labels, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from features and labels.

        Parameters
        ----------
        X, Y : array-like or sparse matrix
            The features, which may be NaN, and the labels, as in `HierarchicalEstimator.fit`.
        sample_weight : array-like of shape (n_proteins,), optional
            The weight of each protein in the splits and the leaves.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._check_and_fit(X, Y, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's fraction of the fall in impurity, over all splits of all trees."""
        check_is_fitted(self)
        if not len(self.learned_):
            return np.zeros(self.n_features_in_)
        splits = self.trees_.nodes[self.trees_.nodes["feature"] >= 0]
        gains = np.bincount(splits["feature"], splits["gain"], self.n_features_in_)
        return np.asarray(gains / (gains.sum() or 1))

    def rules(
        self, feature_names: Sequence[str] | None = None, *, threshold: float = 0.5, tree: int = 0
    ) -> str:
        """Describe one tree by the conditions and the most specific terms of each leaf.

        Parameters
        ----------
        feature_names : sequence of str, optional
            By default the columns of the data frame that was fitted, or ``x0``, ``x1``, ...
        threshold : float
            The fraction of a leaf's proteins that must have a term. Leaves without such a term
            are left out, as are the terms that all training proteins have.
        tree : int
            The index of the tree in ``trees_.roots``.

        Returns
        -------
        str
            A paragraph for each leaf, from left to right.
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
        names = list(feature_names)
        return "\n\n".join(_rules(self.trees_, tree, names, self.learned_ontology_, threshold))

    def _grow(
        self, X: Any, Y: Any, weights: Doubles, seeds: list[int], draw: Callable[[int], Any]
    ) -> None:
        """Grow a tree for each branch and each seed, from ``draw(seed)`` copies of each protein."""
        limits = self._limits(int(np.count_nonzero(weights)), X.shape[1])
        branches = self._branches()
        self._coverage = np.bincount(np.concatenate(branches)).astype(np.float32)
        self._n_seeds = len(seeds)
        weights_of_terms = term_weights(self.ontology_, self.w0)[self.learned_]
        n_threads, n_trees = count_threads(self.n_jobs), len(branches) * len(seeds)
        is_dense = isinstance(X, np.ndarray) and np.count_nonzero(X) > _SPARSE_DENSITY * X.size
        make_columns = (_rank_dense if is_dense else _rank_sparse)(X, n_threads)
        by_term = Y.tocsc() if len(branches) > 1 else None

        def make_worker() -> Callable[[int, int], Trees]:
            columns = make_columns()

            @lru_cache(maxsize=1)
            def grower(branch: int) -> Grower:
                terms = branches[branch]
                labels = Y if by_term is None else by_term[:, terms].tocsr()
                return Grower(columns, labels, weights_of_terms[terms], limits, stop_if_abandoned)

            def work(tree: int, _: int) -> Trees:
                branch, seed = tree // len(seeds), seeds[tree % len(seeds)]
                nodes, sizes, terms, fractions = grower(branch).grow(weights * draw(seed), seed)
                return Trees(
                    np.frombuffer(nodes, NODE),
                    np.zeros(1, np.int64),
                    np.append(0, np.frombuffer(sizes, np.int32).cumsum()),
                    branches[branch].take(np.frombuffer(terms, np.int32)),
                    np.frombuffer(fractions, np.float32),
                )

            return work

        parts = spread(make_worker, n_trees, 1, n_threads, self.verbose, "trees")
        self.trees_ = Trees.concatenate(parts)

    def _scores(self, X: Any) -> Floats:
        sums = self.trees_.sums(X, len(self.learned_), self.n_jobs)
        sums /= self._coverage * self._n_seeds
        return sums

    def _branches(self) -> list[NDArray[np.int32]]:
        """List the terms of each branch: all learned terms, or a root and its descendants."""
        terms = self.learned_ontology_
        assert terms is not None
        if not self.per_branch:
            return [np.arange(len(terms), dtype=np.int32)]
        tops = range(len(terms.roots))
        return [np.array([top, *terms.child_csr.reachable(top)], np.int32) for top in tops]

    def _limits(self, n_proteins: int, n_features: int) -> SimpleNamespace:
        """Check the parameters, and convert them to those that the kernel splits nodes by."""
        require_choice("criterion", self.criterion, "variance", "entropy")
        require_choice("splitter", self.splitter, "best", "random")
        _require_nonzero_fraction("w0", self.w0)
        if self.significance is not None:
            _require_nonzero_fraction("significance", self.significance)
        wanted = n_features if self.max_features is None else self.max_features
        if isinstance(wanted, str):
            require_choice("max_features", wanted, "sqrt", "log2")
            wanted = max(1, int((math.sqrt if wanted == "sqrt" else math.log2)(n_features)))
        depth = n_proteins if self.max_depth is None else self.max_depth
        require_count("max_depth", depth)
        leaf = _as_count("min_samples_leaf", self.min_samples_leaf, n_proteins, math.ceil)
        split = _as_count("min_samples_split", self.min_samples_split, n_proteins, math.ceil)
        return SimpleNamespace(
            max_features=min(_as_count("max_features", wanted, n_features), n_features),
            min_samples_leaf=min(leaf, n_proteins),
            min_samples_split=min(split, n_proteins + 1),
            max_depth=min(depth, n_proteins),
            random=self.splitter == "random",
            entropy=self.criterion == "entropy",
            least_gains=_least_gains(self.significance, n_proteins),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(repr=False, eq=False)
class HierarchicalForest(TreeEstimator):
    """Clus-Ens: the mean of predictive clustering trees (Schietgat et al., 2010).

    A split minimises ``sum(w[t] * variance(Y[:, t]))`` over the two children, where a term's
    weight is `w0` times the mean of its parents' weights. A leaf holds the mean labels of
    its proteins. Features may be sparse, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms, or None for unrelated labels.
    n_estimators : int
        The number of trees, or of trees for each branch.
    criterion : {"variance", "entropy"}
        "entropy" puts each term's binary entropy in place of its variance, as in Clare and
        King's multi-label C4.5. It is slower, as it visits every term of a node for each split.
    splitter : {"best", "random"}
        "random" draws one threshold for each feature, which gives extra trees.
    w0 : float in (0, 1]
        Lower values favour the general terms, and 1 weighs all terms alike.
    max_features : int, float, "sqrt", "log2" or None
        How many of the features that vary in a node are tried. None gives bagging.
    min_samples_leaf, min_samples_split : int or float
        The fewest distinct proteins in a leaf and in a node that is split: a count or a fraction.
    max_depth : int, optional
        The most splits on a path from the root to a leaf.
    significance : float, optional
        Split only where an F-test of the fall in impurity passes at this level.
    bootstrap : bool
        Grow each tree on `max_samples` proteins, or groups, drawn with replacement.
    max_samples : int or float, optional
        A count or a fraction. By default, as many as there are.
    oob_score : bool
        Score each training protein with the trees that did not draw it.
    per_branch : bool
        Grow separate trees for each topmost learned term and its descendants. A term in
        several branches gets their mean.
    random_state : int, RandomState or None
        The seed of all random choices.
    n_jobs : int, optional
        The number of parallel jobs, by default one for each core.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    trees_ : Trees
        Plain arrays, whose terms are those of `learned_ontology_`.
    oob_decision_function_ : ndarray of shape (n_proteins, n_terms)
        Consistent out-of-bag scores. A protein that every tree drew gets `frequencies_`.
    oob_score_ : float
        Their micro average precision, without such proteins.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    n_estimators: int = 100
    criterion: str = "variance"
    splitter: str = "best"
    w0: float = 0.75
    max_features: float | str | None = "sqrt"
    min_samples_leaf: float = 3
    min_samples_split: float = 2
    max_depth: int | None = None
    significance: float | None = None
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool = False
    per_branch: bool = False
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self,
        X: MatrixLike,
        Y: Labels,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from features and labels.

        Parameters
        ----------
        X, Y : array-like or sparse matrix
            The features, which may be NaN, and the labels, as in `HierarchicalEstimator.fit`.
        sample_weight : array-like of shape (n_proteins,), optional
            The weight of each protein in the splits and the leaves.
        groups : array-like of shape (n_proteins,), optional
            The bootstrap draws each group whole, so it is also out of bag as a whole.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_and_fit(X, Y, sample_weight=sample_weight, groups=groups)
        if self.oob_score and not hasattr(self, "oob_score_"):  # there was nothing to score
            self.oob_score_ = np.nan
        return self

    def _fit(self, X: Any, Y: Any, sample_weight: Any = None, groups: Any = None, **_: Any) -> None:
        weights = _protein_weights(sample_weight, X.shape[0])
        draw = self._bootstrap(weights, group_numbers(groups, X.shape[0]))
        require_count("n_estimators", self.n_estimators)
        seeds = _seeds(self.random_state, self.n_estimators)
        self._grow(X, Y, weights, seeds, draw)
        if self.oob_score:
            self._score_out_of_bag(X, Y, np.column_stack([draw(seed) == 0 for seed in seeds]))

    def _bootstrap(self, weights: Doubles, groups: Positions) -> Callable[[int], Any]:
        """Return a function of a seed that counts how often each protein's group is drawn."""
        if not self.bootstrap:
            if self.oob_score or self.max_samples is not None:
                raise InputError("oob_score and max_samples need bootstrap=True.")
            return lambda seed: 1
        weighted = np.unique(groups[weights > 0])  # a group without weight is never drawn
        wanted = len(weighted) if self.max_samples is None else self.max_samples
        if (n_draws := _as_count("max_samples", wanted, len(weighted))) > len(weighted):
            raise InputError(f"max_samples is {n_draws:,}. Give at most {len(weighted):,}.")
        return lambda seed: np.bincount(
            np.random.default_rng(seed).choice(weighted, n_draws), minlength=len(groups)
        )[groups]

    def _score_out_of_bag(self, X: Any, Y: Any, unseen: Mask) -> None:
        """Score each protein with the trees whose seeds its row of `unseen` marks."""
        voting = np.tile(unseen, len(self.trees_.roots) // self._n_seeds)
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
        if len(scored):
            scores = self.oob_decision_function_.take(self.learned_, axis=1)[scored]
            self.oob_score_ = micro_average_precision(Y[scored], scores)


@dataclass(repr=False, eq=False)
class HierarchicalTree(TreeEstimator):
    """Clus-HMC: one predictive clustering tree, stopped by an F-test (Vens et al., 2008).

    A node of ``n`` proteins is split if ``(n - 2) * gain / (impurity - gain)`` is significant
    under F(1, n - 2). Tune `significance` on held-out proteins, and read the tree with `rules`.
    The attribute `trees_` is that of `HierarchicalForest`.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms, or None for unrelated labels.
    significance : float or None
        The level of the F-test. None turns the test off.
    criterion, splitter, w0, max_features, min_samples_leaf, min_samples_split : optional
        As in `HierarchicalForest`.
    max_depth, per_branch, random_state, n_jobs, verbose : optional
        As in `HierarchicalForest`.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    significance: float | None = 0.05
    criterion: str = "variance"
    splitter: str = "best"
    w0: float = 0.75
    max_features: float | str | None = None
    min_samples_leaf: float = 5
    min_samples_split: float = 2
    max_depth: int | None = None
    per_branch: bool = False
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit(self, X: Any, Y: Any, sample_weight: Any = None, **_: Any) -> None:
        weights = _protein_weights(sample_weight, X.shape[0])
        self._grow(X, Y, weights, _seeds(self.random_state, 1), lambda seed: 1)


def _seeds(random_state: Seed, count: int) -> list[int]:
    return list(map(int, check_random_state(random_state).randint(2**63, size=count, dtype="u8")))


def _as_count(name: str, value: Any, whole: int, rounded: Callable[[float], int] = int) -> int:
    """Check a parameter that is a count or, if it is not an integer, a fraction of `whole`."""
    if isinstance(value, Integral):
        require_count(name, value)
        return int(value)
    _require_nonzero_fraction(name, value, ", or a whole number")
    return max(1, rounded(value * whole))


def _require_nonzero_fraction(name: str, value: object, other: str = "") -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise InputError(f"{name} is {value!r}. Give a number above 0 and up to 1{other}.")


def _protein_weights(given: Any, n_proteins: int) -> Doubles:
    """Check the weights, and scale the largest to 1 so that no sum of them overflows."""
    if given is None:
        return np.ones(n_proteins)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_proteins,) or weights.min() < 0 or not weights.any():
        raise InputError(
            f"sample_weight must have {n_proteins:,} numbers, one for each protein. "
            "No weight may be negative, and not all may be zero."
        )
    return np.asarray(weights / weights.max())


def term_weights(ontology: Ontology, w0: float) -> Doubles:
    """Weigh a root by 1, and any other term by `w0` times the mean of its parents' weights."""
    weights, parents = np.ones(len(ontology)), ontology.parent_csr
    levels = np.searchsorted(ontology.depths, np.arange(1, ontology.depths[-1] + 2))
    for start, stop in pairwise(levels):
        bounds = parents.indptr[start : stop + 1]
        above = weights[parents.indices[bounds[0] : bounds[-1]]]
        weights[start:stop] = w0 * np.add.reduceat(above, bounds[:-1] - bounds[0]) / np.diff(bounds)
    return weights


def _least_gains(significance: float | None, n_proteins: int) -> Doubles:
    """Compute the fraction of the impurity that a split must remove, for each node size n.

    That is ``F / (F + n - 2)`` at the critical value of F(1, n - 2).
    """
    if significance is None:
        return np.zeros(n_proteins + 1)
    fractions = betainccinv(0.5, np.arange(1, n_proteins - 1) / 2, significance)
    return np.append(np.full(3, np.inf), fractions)


def _rank_dense(X: NDArray[Any], n_threads: int) -> Callable[[], Columns]:
    """Sort each feature of `X`. Each thread calls the result to get its own view of them."""
    values, ranks = np.empty(X.shape[::-1]), np.empty(X.shape[::-1], np.int32)

    def rank(start: int, stop: int) -> None:
        block = np.ascontiguousarray(X[:, start:stop].T)
        order = np.argsort(block, kind="stable")
        values[start:stop] = np.take_along_axis(block, order, 1)
        np.put_along_axis(ranks[start:stop], order, np.arange(len(X)), 1)

    spread(lambda: rank, X.shape[1], _RANKED_AT_ONCE // len(X) + 1, n_threads)
    return partial(DenseColumns, values, ranks)


def _rank_sparse(X: Any, n_threads: int) -> Callable[[], Columns]:
    X = csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    n_proteins, n_features = X.shape
    by_feature = csr_array((np.arange(X.nnz), X.indices, X.indptr), X.shape).tocsc()
    order, ranks = by_feature.data, np.empty(X.nnz, np.int64)

    def rank(start: int, stop: int) -> None:
        first, last = by_feature.indptr[[start, stop]]
        block = order[first:last]
        block[:] = block[np.lexsort((X.data[block], X.indices[block]))]
        ranks[block] = np.arange(first, last)

    spread(lambda: rank, n_features, _RANKED_AT_ONCE * n_features // (X.nnz + 1) + 1, n_threads)
    proteins = np.repeat(np.arange(n_proteins, dtype=np.int32), np.diff(X.indptr))
    entries = X.data[order], X.indices[order].astype(np.int32), proteins[order]
    return partial(SparseColumns, *entries, X.indptr.astype(np.int64), ranks, n_features)


def _leaf_conditions(trees: Trees, tree: int) -> Iterator[tuple[int, int, dict[int, Condition]]]:
    """Yield each leaf's number, size and condition on each feature, from left to right."""
    paths: list[tuple[int, dict[int, Condition]]] = [(int(trees.roots[tree]), {})]
    while paths:
        node, conditions = paths.pop()
        cut, following, feature, any_missing, missing_left, size, _ = trees.nodes[node].item()
        if feature < 0:
            yield following, size, conditions
            continue
        if following <= node:
            raise InputError(_DAMAGED)
        low, high, missing = conditions.get(feature, (-np.inf, np.inf, True))
        missing &= bool(any_missing)
        right = max(low, cut), high, missing and not missing_left
        left = low, min(high, cut), missing and bool(missing_left)
        paths.append((following + 1, conditions | {feature: right}))
        paths.append((following, conditions | {feature: left}))


def _rules(
    trees: Trees, tree: int, features: Sequence[str], ontology: Ontology, threshold: float
) -> Iterator[str]:
    """Yield a rule for each leaf in which some term reaches `threshold`."""
    leaves, sizes, paths = zip(*_leaf_conditions(trees, tree), strict=True)
    starts = trees.starts[min(leaves) : max(leaves) + 2]  # a tree's leaves are stored together
    stored, shape = slice(starts[0], starts[-1]), (len(starts) - 1, len(ontology))
    scores = csr_array((trees.shares[stored], trees.terms[stored], starts - starts[0]), shape)
    likely = filter_pairs(check_sparse_indices(scores), scores.data >= threshold)
    specific = most_specific(likely, ontology)[np.subtract(leaves, min(leaves))]
    for (start, stop), size, path in zip(pairwise(specific.indptr), sizes, paths, strict=True):
        if start == stop:
            continue
        tests = [_describe(features[feature], *condition) for feature, condition in path.items()]
        head = "if " + "\nand ".join(tests) + "\nthen" if tests else "always"
        pairs = sorted(zip(-specific.data[start:stop], specific.indices[start:stop], strict=True))
        lines = (f"{-p:.2f} {ontology.terms[t]} {ontology.names[t]}".rstrip() for p, t in pairs)
        yield "\n    ".join([f"{head} ({counted(size, 'protein')})", *lines])


def _describe(name: str, low: float, high: float, missing: bool) -> str:
    if low == np.inf:
        return f"{name} is missing"
    if (low, high) == (-np.inf, np.inf):
        return f"{name} is known"
    if low == -np.inf:
        test = f"{name} <= {high:g}"
    else:
        test = f"{name} > {low:g}" if high == np.inf else f"{low:g} < {name} <= {high:g}"
    return test + " or missing" * missing
