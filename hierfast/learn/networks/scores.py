"""From a network and the labels of some nodes to scores for others."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import expit, logit

from hierfast._kernels.neighbours import WIDTH, add_votes, descend, multiply
from hierfast.core.batches import row_slices
from hierfast.core.checks import require_positive
from hierfast.core.containers import Floats, Positions, symmetric, take
from hierfast.core.parallel import count_threads, spread, stop_if_abandoned
from hierfast.core.ranking import row_indices
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError
from hierfast.learn.base import label_matrix, propagated_labels
from hierfast.methods import And
from hierfast.ontology import Ontology

__all__ = ["gaussian_field", "htd_net", "neighbour_vote"]

_CHUNK_WORK = 1 << 24  # additions between two looks at Ctrl-C

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-5  # of the residual's norm, as a share of the first
_MAX_STEPS = 10_000
_BLOCK_TERMS = 256
_BLOCK_WORK = 1 << 18  # edges times tiles: below this, SciPy's overhead would dominate


def rescaled(edges: Any, by_degree: bool) -> Any:
    """Symmetric `edges` with a mean weight of 1, first over ``sqrt(d_i * d_j)`` if `by_degree`."""
    weights = edges.data / edges.data.max(initial=0)
    if by_degree:
        roots = np.sqrt(np.bincount(row_indices(edges), weights))
        weights /= np.maximum(roots[row_indices(edges)] * roots[edges.indices], 1e-300)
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
    spread(lambda: add, len(votes), chunk, n_threads, verbose, "proteins")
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

    def between(self, rows: Positions, *columns: Positions) -> list[Any]:
        """The edges from some nodes to each of some other sets of nodes, `for_kernels`."""
        edges = take(self.edges, rows)
        return [for_kernels(take(edges, None, nodes)) for nodes in columns]

    def _nodes(self, given: ArrayLike) -> Positions:
        nodes, last = np.asarray(given), self.edges.shape[0] - 1
        is_sound = nodes.dtype.kind in "iu" and ((nodes >= -1) & (nodes <= last)).all()
        if nodes.ndim != 1 or (nodes.size and not is_sound):
            raise InputError(
                f"Nodes must be a list of rows from 0 to {last:,}, with -1 for a protein that "
                "the network lacks."
            )
        return nodes.astype(np.intp)


def neighbour_vote(
    adjacency: Any,
    labelled: ArrayLike,
    labels: Any,
    queries: ArrayLike,
    *,
    smoothing: float = 3.0,
    normalise: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """The share of each query's labelled neighbours that have each term.

    That is ``(sum(w * y) + smoothing * prior) / (sum(w) + smoothing)`` over their weights
    `w` and labels `y`, where `prior` is the term's frequency. Schwikowski et al. (2000).

    Parameters
    ----------
    adjacency : sparse or dense matrix of shape (n_nodes, n_nodes)
        Weights that are not negative. Their scale and the diagonal do not matter.
    labelled : array of shape (n_labelled,)
        Distinct rows of `adjacency`, with -1 for any protein that is not in the network.
    labels : sparse or dense 0/1 matrix of shape (n_labelled, n_terms)
    queries : array of shape (n_queries,)
        The rows to score. -1 scores the prior. A node's own labels are never read.
    smoothing : float
        The weight of the prior, in edges of mean weight.
    normalise : bool
        Whether to divide each weight by the root of its ends' degrees, so hubs count less.
    n_jobs, verbose

    Returns
    -------
    ndarray of shape (n_queries, n_terms)
    """
    require_positive("smoothing", smoothing)
    graph = LabelledGraph(adjacency, labelled, labels, queries, normalise)
    (edges,) = graph.between(graph.queries, graph.labelled)
    votes = count_votes(edges, graph.labels, count_threads(n_jobs), verbose)
    votes += np.float32(smoothing) * graph.prior
    votes /= edges.sum(axis=1)[:, None] + np.float32(smoothing)
    return np.minimum(votes, 1, out=votes)


def gaussian_field(
    adjacency: Any,
    labelled: ArrayLike,
    labels: Any,
    queries: ArrayLike,
    *,
    smoothing: float = 3.0,
    normalise: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """Label propagation: the mean of a Gaussian field that is fixed at the labelled nodes.

    Each other node scores ``(sum(w * f) + smoothing * prior) / (sum(w) + smoothing)`` over
    the weights `w` and scores `f` of all its neighbours. Zhu et al. (2003). A labelled query
    gets that mean too, which its own labels have influenced. The parameters are those of
    `neighbour_vote`.
    """
    require_positive("smoothing", smoothing)
    graph = LabelledGraph(adjacency, labelled, labels, queries, normalise)
    degrees = np.append(graph.edges.sum(axis=1), 0)
    is_free = degrees > 0
    is_free[graph.labelled] = False
    free, asked = np.flatnonzero(is_free), np.unique(graph.queries[~is_free[graph.queries]])
    # The unknowns are the scores less the prior, times the root of the degree. That makes
    # the system I - S, with S symmetric and of norm below 1.
    nodes = np.concatenate([free, asked])
    scales = ((degrees[nodes] + smoothing) ** -0.5).astype(np.float32)
    to_labelled, to_free = graph.between(nodes, graph.labelled, free)
    for edges in (to_labelled, to_free):
        edges.data *= np.repeat(scales, np.diff(edges.indptr))
    to_free.data *= scales[to_free.indices]
    rows = np.argsort(nodes)[np.searchsorted(np.sort(nodes), graph.queries)]
    pull, by_term = to_labelled.sum(axis=1)[:, None], graph.labels.tocsc()
    scores = np.empty((len(rows), len(graph.prior)), np.float32)

    def score(start: int, stop: int) -> bool:
        prior, is_solved = graph.prior[start:stop], True
        field = count_votes(to_labelled, by_term[:, start:stop])
        field -= pull * prior
        for first in range(0, len(prior), WIDTH):
            is_solved &= _solve(to_free, field[:, first : first + WIDTH])
        field = field[rows] * scales[rows, None] + prior
        for part in row_slices(len(scores), scores.size):  # the first columns touch every page
            np.clip(field[part], 0, 1, out=scores[part, start:stop])
        return is_solved

    step = WIDTH * max(_BLOCK_WORK // (to_free.nnz + len(nodes) + 1), 1)
    n_terms, n_threads = len(graph.prior), count_threads(n_jobs)
    if not all(spread(lambda: score, n_terms, step, n_threads, verbose, "terms")):
        logger.warning("The field did not converge in %d steps. Raise smoothing.", _MAX_STEPS)
    return scores


def _solve(S: Any, field: Floats) -> bool:
    """Solve ``x = field + S @ x`` in place, and tell whether that converged.

    `S` has columns for only the first rows: the others take from them, and give nothing back.
    """
    n_free, width = S.shape[1], field.shape[1]
    x, residual, product = np.zeros((3, n_free, WIDTH), np.float32)
    residual[:, :width] = field[:n_free]
    direction, energy = residual.copy(), np.einsum("ij,ij->j", residual, residual)
    goal = energy * _TOLERANCE**2 + 1e-25
    for _ in range(_MAX_STEPS):
        if (energy <= goal).all():
            break
        stop_if_abandoned()
        multiply(S, direction, product, 0)
        descend(x, residual, direction, product, energy)
    inflow = np.empty((len(field) - n_free, WIDTH), np.float32)
    multiply(S, x, inflow, n_free)
    field[:n_free] = x[:, :width]
    field[n_free:] += inflow[:, :width]
    return bool((energy <= goal).all())


def htd_net(
    adjacency: Any,
    labelled: ArrayLike,
    labels: Any,
    queries: ArrayLike,
    ontology: Ontology,
    *,
    smoothing: float = 3.0,
    normalise: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """HTD-NET: the product of each term's probability given its parents, and its ancestors'.

    Of `k` labelled neighbours with all the parents, `j` have the term. That is binomial with
    rate `p1` around a protein with the term, and `p0` around one with only the parents, so::

        logit(p) = logit(f) + j * log(p1 / p0) + (k - j) * log((1 - p1) / (1 - p0))

    where `f` is the term's frequency given its parents. Edges count by their weight, and each
    rate is shrunk towards `f` by `smoothing` edges. Jiang et al. (2008). `labels` has a column
    for each of ``ontology.terms``; the other parameters are those of `neighbour_vote`.
    """
    require_positive("smoothing", smoothing)
    graph = LabelledGraph(
        adjacency, labelled, propagated_labels(labels, ontology), queries, normalise
    )
    (among,) = graph.between(graph.labelled, graph.labelled)
    (edges,), by_term = graph.between(graph.queries, graph.labelled), graph.labels.tocsc()
    with_parents = _with_parents(by_term, ontology)
    scores = np.empty((len(graph.queries), len(ontology)), np.float32)

    def score(start: int, stop: int) -> None:
        have, could = by_term[:, start:stop], with_parents(start, stop)
        lack = could > have
        frequency = (have.sum(axis=0) + 0.5) / (could.sum(axis=0) + 1)
        votes_for, votes_against = count_votes(among, have), count_votes(among, lack)
        both, mixed = _total(have, votes_for), _total(have, votes_against)
        p1 = (both + smoothing * frequency) / (both + mixed + smoothing)
        p0 = (mixed + smoothing * frequency) / (mixed + _total(lack, votes_against) + smoothing)
        p1, p0 = np.clip([p1, p0], 1e-12, 1 - 1e-12)
        scores[:, start:stop] = expit(
            logit(frequency)
            + count_votes(edges, have) * np.log(p1 / p0)
            + count_votes(edges, lack) * np.log((1 - p1) / (1 - p0))
        )

    spread(lambda: score, len(ontology), _BLOCK_TERMS, count_threads(n_jobs), verbose, "terms")
    return Sweep(scores, ontology, n_jobs=n_jobs).apply(And())


def _total(cells: Any, values: Floats) -> Any:
    """Each column's sum of the `values` at the stored `cells`."""
    rows, columns = cells.tocoo().coords
    return np.bincount(columns, values[rows, columns], cells.shape[1])


def _with_parents(labels: Any, ontology: Ontology) -> Callable[[int, int], Any]:
    """For a range of terms, which proteins have all of each term's parents."""
    above = ontology.parent_csr
    parents = above.to_csr(np.int32)

    def among(start: int, stop: int) -> Any:
        return csr_array((labels @ parents[start:stop].T).toarray() == above.counts[start:stop])

    return among
