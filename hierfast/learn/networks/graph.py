"""A network with labels on some of its nodes, in the form that the kernels take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from hierfast._kernels.neighbours import add_votes
from hierfast.errors import InputError
from hierfast.io.features.networks import symmetric
from hierfast.labelled import Places, take
from hierfast.learn.base import Floats
from hierfast.learn.labels import label_matrix
from hierfast.learn.progress import spread_shown
from hierfast.learn.sparse_rows import owners

_CHUNK_WORK = 1 << 24  # additions between two looks at Ctrl-C


def rescaled(edges: Any, by_degree: bool) -> Any:
    """Symmetric `edges` with a mean weight of 1, first over ``sqrt(d_i * d_j)`` if `by_degree`."""
    weights = edges.data / edges.data.max(initial=0)
    if by_degree:
        roots = np.sqrt(np.bincount(owners(edges), weights))
        weights /= np.maximum(roots[owners(edges)] * roots[edges.indices], 1e-300)
    weights /= weights.mean() if len(weights) else 1
    return csr_array((weights, edges.indices, edges.indptr), edges.shape)


def for_kernels(matrix: Any) -> Any:
    """`matrix` as float32 CSR with int64 indices."""
    matrix = csr_array(matrix, dtype=np.float32)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def count_votes(edges: Any, labels: Any, n_threads: int = 1, verbose: int = 0) -> Floats:
    """``edges @ labels`` as a dense array, from `for_kernels` edges and 0/1 labels."""
    labels = for_kernels(labels)
    votes = np.zeros((edges.shape[0], labels.shape[1]), np.float32)
    work = (1 + edges.nnz / max(len(votes), 1)) * (1 + labels.nnz / max(labels.shape[0], 1))

    def add(start: int, stop: int) -> None:
        add_votes(edges, labels, votes[start:stop], start)

    chunk = int(_CHUNK_WORK / work) + 1
    spread_shown(lambda: add, len(votes), chunk, n_threads, verbose, "proteins")
    return votes


class LabelledGraph:
    """The checked arguments of a network learner. The node -1 has no edges.

    Attributes
    ----------
    edges : csr_array
        Symmetric and `rescaled`.
    labelled, queries : ndarray of nodes
    labels : csr_array of shape (n_labelled, n_terms)
    prior : ndarray of shape (n_terms,)
        Each term's frequency in `labels`.
    """

    def __init__(
        self, adjacency: Any, labelled: ArrayLike, labels: Any, queries: ArrayLike, normalise: bool
    ) -> None:
        self.edges = rescaled(symmetric(adjacency), normalise)
        self.labelled, self.queries = self._nodes(labelled), self._nodes(queries)
        self.labels = label_matrix(labels)
        if self.labels.shape[0] != len(self.labelled):
            raise InputError(
                f"There are {len(self.labelled):,} labelled nodes, but {self.labels.shape[0]:,} "
                "rows of labels. Give a row for each."
            )
        if np.bincount(self.labelled[self.labelled >= 0]).max(initial=0) > 1:
            raise InputError("A protein is labelled twice. Give one row for each.")
        self.prior = (self.labels.sum(axis=0) / len(self.labelled)).astype(np.float32)

    def between(self, rows: Places, *columns: Places) -> list[Any]:
        """The edges from some nodes to each of some other sets of nodes, `for_kernels`."""
        edges = take(self.edges, rows)
        return [for_kernels(take(edges, None, nodes)) for nodes in columns]

    def _nodes(self, given: ArrayLike) -> Places:
        nodes, last = np.asarray(given), self.edges.shape[0] - 1
        is_sound = nodes.dtype.kind in "iu" and ((nodes >= -1) & (nodes <= last)).all()
        if nodes.ndim != 1 or (nodes.size and not is_sound):
            raise InputError(
                f"Nodes must be a list of rows from 0 to {last:,}, with -1 for a protein that "
                "the network lacks."
            )
        return nodes.astype(np.intp)
