"""Ranks the features once, and grows trees on threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betainccinv

from hierfast._kernels.growth import Columns, DenseColumns, Grower, SparseColumns
from hierfast._kernels.threads import spread, stop_if_abandoned
from hierfast.labelled import Places
from hierfast.learn.base import Doubles
from hierfast.learn.progress import spread_shown
from hierfast.learn.trees.arrays import NODE, Trees
from hierfast.ontology import Ontology

_RANKED_AT_ONCE = 1 << 16
_SPARSE_SHARE = 0.1  # an array with no more nonzero values than this is better off sparse


@dataclass(frozen=True)
class Limits:
    """How to split a node. One of ``n`` proteins must lose ``least_gains[n]`` of its impurity."""

    max_features: int
    min_samples_leaf: int
    min_samples_split: int
    max_depth: int
    random: bool
    entropy: bool
    least_gains: Doubles


@dataclass(frozen=True)
class Sample:
    """What is random about a tree: `n_draws` of the groups, or all of them, and its splits."""

    seed: int
    n_draws: int | None

    def counts(self, weights: Doubles, groups: Places) -> Any:
        """How often each protein is drawn, with its group. No group without weight is."""
        if self.n_draws is None:
            return 1
        totals = np.bincount(groups, weights)
        drawn = np.random.default_rng(self.seed).choice(np.flatnonzero(totals), self.n_draws)
        return np.bincount(drawn, minlength=len(totals))[groups]


def term_weights(ontology: Ontology, w0: float) -> Doubles:
    """1 for a root, and for any other term `w0` times the mean of its parents' weights."""
    weights, parents = np.ones(len(ontology)), ontology.parent_csr
    levels = np.searchsorted(ontology.depths, np.arange(1, ontology.depths[-1] + 2))
    for start, stop in pairwise(levels):
        bounds = parents.indptr[start : stop + 1]
        above = weights[parents.indices[bounds[0] : bounds[-1]]]
        weights[start:stop] = w0 * np.add.reduceat(above, bounds[:-1] - bounds[0]) / np.diff(bounds)
    return weights


def least_gains(significance: float | None, n_proteins: int) -> Doubles:
    """For each size ``n`` of a node, the share ``F / (F + n - 2)`` at which F(1, n - 2) passes."""
    if significance is None:
        return np.zeros(n_proteins + 1)
    shares = betainccinv(0.5, np.arange(1, n_proteins - 1) / 2, significance)
    return np.append(np.full(3, np.inf), shares)


def ranked(X: Any, n_threads: int) -> Callable[[], Columns]:
    """Sort each feature of `X`, and return what makes one thread's view of them."""
    if isinstance(X, np.ndarray) and np.count_nonzero(X) > _SPARSE_SHARE * X.size:
        return _ranked_dense(X, n_threads)
    return _ranked_sparse(csr_array(X, dtype=np.float64, copy=True), n_threads)


def _ranked_dense(X: NDArray[Any], n_threads: int) -> Callable[[], Columns]:
    values, ranks = np.empty(X.shape[::-1]), np.empty(X.shape[::-1], np.int32)

    def rank(start: int, stop: int) -> None:
        block = np.ascontiguousarray(X[:, start:stop].T)
        order = np.argsort(block, kind="stable")
        values[start:stop] = np.take_along_axis(block, order, 1)
        np.put_along_axis(ranks[start:stop], order, np.arange(len(X)), 1)

    spread(lambda: rank, X.shape[1], _RANKED_AT_ONCE // len(X) + 1, n_threads)
    return partial(DenseColumns, values, ranks)


def _ranked_sparse(X: Any, n_threads: int) -> Callable[[], Columns]:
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


def grow(
    X: Any,
    Y: Any,
    *,
    protein_weights: Doubles,
    groups: Places,
    term_weights: Doubles,
    branches: Sequence[NDArray[np.int32]],
    samples: Sequence[Sample],
    limits: Limits,
    n_threads: int,
    verbose: int,
) -> Trees:
    """For each of the `branches`, which are columns of `Y`, a tree on each of the `samples`."""
    make_columns, n_trees = ranked(X, n_threads), len(branches) * len(samples)
    by_term = Y.tocsc() if len(branches) > 1 else None

    def make_worker() -> Callable[[int, int], Trees]:
        columns = make_columns()

        @lru_cache(maxsize=1)
        def grower(branch: int) -> Grower:
            terms = branches[branch]
            labels = Y if by_term is None else by_term[:, terms].tocsr()
            return Grower(columns, labels, term_weights[terms], limits, stop_if_abandoned)

        def work(tree: int, _: int) -> Trees:
            branch, sample = tree // len(samples), samples[tree % len(samples)]
            weights = protein_weights * sample.counts(protein_weights, groups)
            nodes, sizes, terms, shares = grower(branch).grow(weights, sample.seed)
            return Trees(
                np.frombuffer(nodes, NODE),
                np.zeros(1, np.int64),
                np.append(0, np.frombuffer(sizes, np.int32).cumsum()),
                branches[branch].take(np.frombuffer(terms, np.int32)),
                np.frombuffer(shares, np.float32),
            )

        return work

    return Trees.joined(spread_shown(make_worker, n_trees, 1, n_threads, verbose, "trees"))
