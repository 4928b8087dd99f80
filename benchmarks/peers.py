"""What a capable user would write, or call, without hierfast."""

from threading import Thread

import numba
import numpy as np
import osqp
from scipy import sparse


def copy(scores, out):
    """np.copyto on two threads."""
    source, target, half = scores.ravel("K"), out.ravel("K"), scores.size // 2
    helper = Thread(target=np.copyto, args=(target[half:], source[half:]))
    helper.start()
    np.copyto(target[:half], source[:half])
    helper.join()


def column_graph(ontology, terms):
    """The columns in topological order, then their parents and children as CSR arrays."""
    subset = ontology.subset(terms)
    order = np.argsort(subset.locate(terms)).astype(np.int32)
    up, down = subset.parent_csr, subset.child_csr
    return order, up.indptr, order[up.indices], down.indptr, order[down.indices]


@numba.njit(inline="always")
def _top_down(p, q, order, up_start, up):
    for i in range(len(order)):
        score = p[order[i]]
        for k in range(up_start[i], up_start[i + 1]):
            score = min(score, q[up[k]])
        q[order[i]] = score


@numba.njit(parallel=True)
def htd(scores, out, order, up_start, up, _down_start, _down):
    for row in numba.prange(len(scores)):
        _top_down(scores[row], out[row], order, up_start, up)


@numba.njit(parallel=True)
def tpr_w(scores, out, order, up_start, up, down_start, down):
    half = np.float32(0.5)
    for row in numba.prange(len(scores)):
        p, q = scores[row], out[row]
        for i in range(len(order) - 1, -1, -1):
            total, count = np.float32(0), 0
            for k in range(down_start[i], down_start[i + 1]):
                if q[down[k]] > half:
                    total += q[down[k]]
                    count += 1
            q[order[i]] = half * p[order[i]] + half * total / count if count else p[order[i]]
        _top_down(q, q, order, up_start, up)


def osqp_solvers(ontology, terms, rows):
    """A solver for each row's projection, set up so that only `solve` is left."""
    order, up_start, up, _, _ = column_graph(ontology, terms)
    edges = np.arange(len(up))
    ends = np.append(up, np.repeat(order, np.diff(up_start)))
    gaps = sparse.csc_matrix((np.repeat([1.0, -1.0], len(up)), (np.tile(edges, 2), ends)))
    identity, bounds = sparse.eye(len(terms), format="csc"), (0.0 * edges, np.inf + edges)
    solvers = [osqp.OSQP() for _ in rows]
    for solver, row in zip(solvers, rows, strict=True):
        settings = {"eps_abs": 1e-6, "eps_rel": 1e-6, "verbose": False}
        solver.setup(identity, -row.astype(float), gaps, *bounds, **settings)
    return solvers
