"""Predictive clustering trees as flat arrays: growing them, predicting, and their rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betainccinv

from hierfast._kernels.growth import Columns, DenseColumns, Grower, SparseColumns
from hierfast._kernels.leaves import Router
from hierfast.core.containers import Doubles, Positions
from hierfast.core.parallel import count_threads, spread, stop_if_abandoned
from hierfast.errors import InputError, counted
from hierfast.ontology import Ontology

NODE = np.dtype(
    [
        ("threshold", "f8"),  # values up to it go left
        ("next", "i8"),  # the left child, with the right one after it; or a leaf's number
        ("feature", "i4"),  # -1 in a leaf
        ("any_missing", "i2"),  # whether some of its training proteins lacked the feature
        ("missing_left", "i2"),
        ("size", "i4"),  # in distinct training proteins
        ("gain", "f4"),  # the fall in impurity
    ]
)

_CHUNK_PAIRS = 1 << 14  # of a protein and a tree

_RANKED_AT_ONCE = 1 << 16
_SPARSE_SHARE = 0.1  # an array with no more nonzero values than this is better off sparse

Condition = tuple[float, float, bool]
"""A feature is above the first number and at most the second, or else missing if True."""

_ANY: Condition = (-np.inf, np.inf, True)


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees that start at ``nodes[roots]``.

    Leaf ``i`` has the terms ``terms[starts[i]:starts[i + 1]]``, and `shares` has the share
    of its proteins with each.
    """

    nodes: NDArray[np.void]
    roots: NDArray[np.int64]
    starts: NDArray[np.int64]
    terms: NDArray[np.int32]
    shares: NDArray[np.float32]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """One forest of `parts`. It empties that list, to free each part once it is copied."""
        counts = [(len(p.nodes), len(p.roots), len(p.starts) - 1, len(p.terms)) for p in parts]
        node, root, leaf, share = np.sum(counts, axis=0).tolist()
        whole = cls(
            np.empty(node, NODE),
            np.empty(root, np.int64),
            np.zeros(leaf + 1, np.int64),
            np.empty(share, np.int32),
            np.empty(share, np.float32),
        )
        for n_nodes, n_roots, n_leaves, n_shares in reversed(counts):
            part = parts.pop()
            node, root = node - n_nodes, root - n_roots
            leaf, share = leaf - n_leaves, share - n_shares
            nodes = whole.nodes[node : node + n_nodes]
            nodes[:] = part.nodes
            nodes["next"] += np.where(nodes["feature"] < 0, leaf, node)
            whole.roots[root : root + n_roots] = part.roots + node
            whole.starts[leaf : leaf + n_leaves + 1] = part.starts + share
            whole.terms[share : share + n_shares] = part.terms
            whole.shares[share : share + n_shares] = part.shares
        return whole

    def sums(
        self, X: Any, n_terms: int, n_jobs: int | None, voting: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float32]:
        """Each protein's shares added over the trees, or over its row of `voting` ones."""
        n_proteins, n_trees = X.shape[0], len(self.roots)
        sums = np.zeros((n_proteins, n_terms), np.float32)
        votes = np.broadcast_to(True if voting is None else voting, (n_proteins, n_trees))

        def make_worker() -> Callable[[int, int], None]:
            router = Router(self, X.shape[1])

            def work(start: int, stop: int) -> None:
                rows, leaves = X[start:stop], np.empty((stop - start, n_trees), np.int64)
                if isinstance(rows, np.ndarray):
                    sound = router.dense(np.ascontiguousarray(rows, np.float64), leaves)
                else:
                    sound = router.sparse(rows.astype(np.float64), leaves)
                if not (
                    sound and router.add(leaves, votes[start:stop].view("u1"), sums[start:stop])
                ):
                    raise damaged()

            return work

        chunk = min(_CHUNK_PAIRS // max(n_trees, 1) + 1, 512)
        spread(make_worker, n_proteins, chunk, count_threads(n_jobs))
        return sums


def damaged() -> InputError:
    """The error for arrays that point outside each other, or in a circle."""
    return InputError("The arrays of these trees are damaged. Fit the model again.")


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

    def counts(self, weights: Doubles, groups: Positions) -> Any:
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
    groups: Positions,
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

    return Trees.joined(spread(make_worker, n_trees, 1, n_threads, verbose, "trees"))


def rules(
    trees: Trees, tree: int, features: Sequence[str], ontology: Ontology, threshold: float
) -> str:
    """A rule for each leaf, from left to right, that gives some term `threshold` or more."""
    found = []
    paths: list[tuple[int, dict[int, Condition]]] = [(int(trees.roots[tree]), {})]
    while paths:
        place, conditions = paths.pop()
        cut, following, feature, any_missing, missing_left, size, _ = trees.nodes[place].item()
        if feature >= 0:
            if following <= place:
                raise damaged()
            low, high, missing = conditions.get(feature, _ANY)
            missing &= bool(any_missing)
            right = max(low, cut), high, missing and not missing_left
            left = low, min(high, cut), missing and bool(missing_left)
            paths.append((following + 1, conditions | {feature: right}))
            paths.append((following, conditions | {feature: left}))
        elif terms := _most_specific(trees, following, ontology, threshold):
            tests = [_in_words(features[f], *condition) for f, condition in conditions.items()]
            head = "if " + "\nand ".join(tests) + "\nthen" if tests else "always"
            found.append("\n    ".join([f"{head} ({counted(size, 'protein')})", *terms]))
    return "\n\n".join(found)


def _in_words(name: str, low: float, high: float, missing: bool) -> str:
    if low == np.inf:
        return f"{name} is missing"
    if (low, high) == (-np.inf, np.inf):
        return f"{name} is known"
    if low == -np.inf:
        test = f"{name} <= {high:g}"
    else:
        test = f"{name} > {low:g}" if high == np.inf else f"{low:g} < {name} <= {high:g}"
    return test + " or missing" * missing


def _most_specific(trees: Trees, leaf: int, ontology: Ontology, threshold: float) -> list[str]:
    """The terms of a leaf that reach `threshold` and have no child that does, likeliest first."""
    held = slice(*trees.starts[leaf : leaf + 2])
    shares = dict(zip(trees.terms[held].tolist(), trees.shares[held], strict=True))
    likely = {term for term, share in shares.items() if share >= threshold}
    lowest = [term for term in sorted(likely) if likely.isdisjoint(ontology.child_csr[term])]
    return [
        f"{shares[term]:.2f} {ontology.terms[term]} {ontology.names[term]}".rstrip()
        for term in sorted(lowest, key=lambda term: -shares[term])
    ]
