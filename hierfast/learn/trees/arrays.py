"""Fitted trees as a few flat arrays, and what they predict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hierfast._kernels.leaves import Router
from hierfast._kernels.threads import count_threads, spread
from hierfast.errors import InputError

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
