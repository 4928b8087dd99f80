"""Functions that score the nodes of a network from the labels of other nodes."""

import logging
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
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError
from hierfast.learn.base import Labels, MatrixLike, label_matrix, propagated_labels
from hierfast.learn.sources import rescale_edges
from hierfast.methods import And
from hierfast.ontology import Ontology

__all__ = ["gaussian_field", "htd_net", "neighbour_vote"]

logger = logging.getLogger(__name__)

_CHUNK_WORK = 1 << 24  # additions between two checks for Ctrl-C
_TOLERANCE = 1e-5  # of the residual's norm, as a fraction of its first value
_MAX_STEPS = 10_000
_BLOCK_TERMS = 256
_BLOCK_WORK = 1 << 18  # edges times tiles: below this, SciPy's overhead would dominate


def neighbour_vote(
    adjacency: MatrixLike,
    labelled: ArrayLike,
    labels: Labels,
    queries: ArrayLike,
    *,
    smoothing: float = 3.0,
    normalise: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """Score each term by the fraction of a node's labelled neighbours that have it.

    That is ``(sum(w * y) + smoothing * prior) / (sum(w) + smoothing)`` over their weights
    `w` and labels `y`, where `prior` is the term's frequency. Schwikowski et al. (2000).

    Parameters
    ----------
    adjacency : sparse or dense matrix of shape (n_nodes, n_nodes)
        Weights that are not negative. Their scale and the diagonal do not matter.
    labelled : array of shape (n_labelled,)
        Distinct rows of `adjacency`, with -1 for any protein that is not in the network.
    labels : sparse or dense 0/1 matrix of shape (n_labelled, n_terms)
        The terms of the `labelled` nodes.
    queries : array of shape (n_queries,)
        The rows to score. -1 scores the prior. A node's own labels are never read.
    smoothing : float
        The weight of the prior, in edges of mean weight.
    normalise : bool
        Whether to divide each weight by the root of its ends' degrees, so hubs count less.
    n_jobs, verbose : int, optional
        The number of threads, by default all cores, and whether to show a progress bar.

    Returns
    -------
    ndarray of shape (n_queries, n_terms)
        Scores from 0 to 1.
    """
    require_positive("smoothing", smoothing)
    graph = _LabelledGraph(adjacency, labelled, labels, queries, normalise)
    (edges,) = graph.between(graph.queries, graph.labelled)
    votes = _count_votes(edges, graph.labels, count_threads(n_jobs), verbose)
    votes += np.float32(smoothing) * graph.prior
    votes /= edges.sum(axis=1)[:, None] + np.float32(smoothing)
    return np.minimum(votes, 1, out=votes)


def gaussian_field(
    adjacency: MatrixLike,
    labelled: ArrayLike,
    labels: Labels,
    queries: ArrayLike,
    *,
    smoothing: float = 3.0,
    normalise: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """Propagate labels, as the mean of a Gaussian field that is fixed at the labelled nodes.

    Each other node scores ``(sum(w * f) + smoothing * prior) / (sum(w) + smoothing)`` over
    the weights `w` and scores `f` of all its neighbours. Zhu et al. (2003). A labelled query
    gets that mean too, which its own labels have influenced.

    Parameters
    ----------
    adjacency, labelled, labels, queries : array-like
        The network, its labelled nodes, their labels, and the nodes to score.
    smoothing, normalise, n_jobs, verbose : optional
        These and the first four parameters are those of `neighbour_vote`.

    Returns
    -------
    ndarray of shape (n_queries, n_terms)
        Scores from 0 to 1.
    """
    require_positive("smoothing", smoothing)
    graph = _LabelledGraph(adjacency, labelled, labels, queries, normalise)
    degrees = np.append(graph.edges.sum(axis=1), 0)
    is_free = degrees > 0
    is_free[graph.labelled] = False
    free, fixed = np.flatnonzero(is_free), np.unique(graph.queries[~is_free[graph.queries]])
    # The unknowns are the scores less the prior, times the root of the degree. That makes
    # the system I - S, with S symmetric and of norm below 1.
    nodes = np.concatenate([free, fixed])
    scales = ((degrees[nodes] + smoothing) ** -0.5).astype(np.float32)
    to_labelled, to_free = graph.between(nodes, graph.labelled, free)
    for edges in (to_labelled, to_free):
        edges.data *= np.repeat(scales, np.diff(edges.indptr))
    to_free.data *= scales[to_free.indices]
    rows = np.argsort(nodes)[np.searchsorted(np.sort(nodes), graph.queries)]
    labelled_weight, by_term = to_labelled.sum(axis=1)[:, None], graph.labels.tocsc()
    scores = np.empty((len(rows), len(graph.prior)), np.float32)

    def score(start: int, stop: int) -> bool:
        prior, is_solved = graph.prior[start:stop], True
        field = _count_votes(to_labelled, by_term[:, start:stop])
        field -= labelled_weight * prior
        for first in range(0, len(prior), WIDTH):
            is_solved &= _solve(to_free, field[:, first : first + WIDTH])
        field = field[rows] * scales[rows, None] + prior
        for part in row_slices(len(scores), scores.size):  # in parts, so that Ctrl-C gets through
            np.clip(field[part], 0, 1, out=scores[part, start:stop])
        return is_solved

    step = WIDTH * max(_BLOCK_WORK // (to_free.nnz + len(nodes) + 1), 1)
    n_terms, n_threads = len(graph.prior), count_threads(n_jobs)
    if not all(spread(lambda: score, n_terms, step, n_threads, verbose, "terms")):
        logger.warning("The field did not converge in %d steps. Raise smoothing.", _MAX_STEPS)
    return scores


def htd_net(
    adjacency: MatrixLike,
    labelled: ArrayLike,
    labels: Labels,
    queries: ArrayLike,
    ontology: Ontology,
    *,
    smoothing: float = 3.0,
    normalise: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """Score each term given its parents, and multiply down the ontology, as HTD-NET does.

    Of `k` labelled neighbours with all the parents, `j` have the term. That is binomial with
    rate `p1` around a protein with the term, and `p0` around one with only the parents, so::

        logit(p) = logit(f) + j * log(p1 / p0) + (k - j) * log((1 - p1) / (1 - p0))

    where `f` is the term's frequency given its parents. Edges count by their weight, and each
    rate is shrunk towards `f` by `smoothing` edges. Jiang et al. (2008).

    Parameters
    ----------
    adjacency, labelled, labels, queries : array-like
        The network, its labelled nodes, their labels, and the nodes to score.
    ontology : Ontology
        The hierarchy. `labels` has a column for each of ``ontology.terms``.
    smoothing, normalise, n_jobs, verbose : optional
        These and the first four parameters are those of `neighbour_vote`.

    Returns
    -------
    ndarray of shape (n_queries, n_terms)
        Scores from 0 to 1.
    """
    require_positive("smoothing", smoothing)
    labels = propagated_labels(labels, ontology)
    graph = _LabelledGraph(adjacency, labelled, labels, queries, normalise)
    (among,) = graph.between(graph.labelled, graph.labelled)
    (edges,), by_term = graph.between(graph.queries, graph.labelled), graph.labels.tocsc()
    parents, n_parents = ontology.parent_csr.to_csr(np.int32), ontology.parent_csr.counts
    scores = np.empty((len(graph.queries), len(ontology)), np.float32)

    def score(start: int, stop: int) -> None:
        have = by_term[:, start:stop]
        eligible = csr_array((by_term @ parents[start:stop].T).toarray() == n_parents[start:stop])
        lack = eligible > have
        frequency = (have.sum(axis=0) + 0.5) / (eligible.sum(axis=0) + 1)
        votes_for, votes_against = _count_votes(among, have), _count_votes(among, lack)
        both, mixed = _masked_sums(have, votes_for), _masked_sums(have, votes_against)
        neither = _masked_sums(lack, votes_against)
        p1 = (both + smoothing * frequency) / (both + mixed + smoothing)
        p0 = (mixed + smoothing * frequency) / (mixed + neither + smoothing)
        p1, p0 = np.clip([p1, p0], 1e-12, 1 - 1e-12)
        scores[:, start:stop] = expit(
            logit(frequency)
            + _count_votes(edges, have) * np.log(p1 / p0)
            + _count_votes(edges, lack) * np.log((1 - p1) / (1 - p0))
        )

    spread(lambda: score, len(ontology), _BLOCK_TERMS, count_threads(n_jobs), verbose, "terms")
    return np.asarray(Sweep(scores, ontology, n_jobs=n_jobs).apply(And()))


class _LabelledGraph:
    """The checked arguments of a network learner. The node -1 has no edges.

    `edges` are symmetric, with a mean weight of 1. `prior` is each term's frequency in `labels`.
    """

    def __init__(
        self, adjacency: Any, labelled: ArrayLike, labels: Any, queries: ArrayLike, normalise: bool
    ) -> None:
        self.edges = rescale_edges(symmetric(adjacency), normalise)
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
        """Return the edges from the nodes `rows` to each set of nodes in `columns`."""
        edges = take(self.edges, rows)
        return [_kernel_csr(take(edges, None, nodes)) for nodes in columns]

    def _nodes(self, given: ArrayLike) -> Positions:
        nodes, last = np.asarray(given), self.edges.shape[0] - 1
        is_valid = nodes.dtype.kind in "iu" and ((nodes >= -1) & (nodes <= last)).all()
        if nodes.ndim != 1 or (nodes.size and not is_valid):
            raise InputError(
                f"Nodes must be a list of rows from 0 to {last:,}, with -1 for a protein that "
                "the network lacks."
            )
        return nodes.astype(np.intp)


def _kernel_csr(matrix: Any) -> Any:
    """Convert `matrix` to what the kernels take: float32 CSR with int64 indices."""
    matrix = csr_array(matrix, dtype=np.float32)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def _count_votes(edges: Any, labels: Any, n_threads: int = 1, verbose: int = 0) -> Floats:
    """Return ``edges @ labels`` as a dense array, for `_kernel_csr` edges and 0/1 labels."""
    labels = _kernel_csr(labels)
    votes = np.zeros((edges.shape[0], labels.shape[1]), np.float32)
    work = (1 + edges.nnz / max(len(votes), 1)) * (1 + labels.nnz / max(labels.shape[0], 1))

    def add(start: int, stop: int) -> None:
        add_votes(edges, labels, votes[start:stop], start)

    chunk = int(_CHUNK_WORK / work) + 1
    spread(lambda: add, len(votes), chunk, n_threads, verbose, "proteins")
    return votes


def _solve(S: Any, field: Floats) -> bool:
    """Solve ``x = field + S @ x`` in place by conjugate gradients. Return whether it converged.

    `S` has columns for only its first rows. The other rows of `x` are computed from those.
    """
    n_free, width = S.shape[1], field.shape[1]
    x, residual, product = np.zeros((3, n_free, WIDTH), np.float32)
    residual[:, :width] = field[:n_free]
    direction, squared_norms = residual.copy(), np.einsum("ij,ij->j", residual, residual)
    goal = squared_norms * _TOLERANCE**2 + 1e-25
    for _ in range(_MAX_STEPS):
        if (squared_norms <= goal).all():
            break
        stop_if_abandoned()
        multiply(S, direction, product, 0)
        descend(x, residual, direction, product, squared_norms)
    inflow = np.empty((len(field) - n_free, WIDTH), np.float32)
    multiply(S, x, inflow, n_free)
    field[:n_free] = x[:, :width]
    field[n_free:] += inflow[:, :width]
    return bool((squared_norms <= goal).all())


def _masked_sums(cells: Any, values: Floats) -> Any:
    """Sum each column of `values` over the stored entries of the sparse matrix `cells`."""
    rows, columns = cells.tocoo().coords
    return np.bincount(columns, values[rows, columns], cells.shape[1])
