# distutils: define_macros=HIERFAST_BITS=32
"""The stack's inner loops: describe each candidate pair, and pass it through a small network.

Each pair's sums are taken in one order, so its result does not depend on the rest of the batch.
"""

from libc.math cimport log1pf, sqrtf
from libc.stdint cimport int32_t, int64_t

from arena cimport allocate_zeros
from csr_rows cimport CsrRows, borrow_csr
from relation cimport Relation, borrow
from simd cimport *

cdef enum:
    HIDDEN = 16
    MOST_VECTORS = 8  # that the hidden layer fills

N_HIDDEN = HIDDEN
N_FEATURES = 9


cdef struct Term:
    float given
    float propagated
    float best_child
    float all_children


cdef struct Aspect:
    float top
    float total
    float log_total


def describe(
    candidates,
    given,
    propagated,
    parent_relation,
    const int32_t[::1] aspect_of,
    const unsigned char[::1] is_root,
    int n_aspects,
    float[:, ::1] out,
):
    """For each stored pair of `candidates`, write what one source says to a column of `out`.

    The `N_FEATURES` rows are: the score as given; the propagated score, its root, and its ratio
    to the protein's top score in the aspect; the weakest parent; the best child; the root of the
    children's sum; and the protein's top score and log total in the aspect, without `is_root`.
    All three matrices are CSR, with the ontology's columns.
    """
    cdef list arena = []
    cdef CsrRows wanted = borrow_csr(candidates, arena), raw = borrow_csr(given, arena)
    cdef CsrRows closed = borrow_csr(propagated, arena)
    cdef const float[::1] raw_scores = given.data, scores = propagated.data
    cdef Relation parents = borrow(parent_relation)
    cdef Term* terms = <Term*>allocate_zeros(arena, len(aspect_of) * sizeof(Term))
    cdef Aspect* aspects = <Aspect*>allocate_zeros(arena, n_aspects * sizeof(Aspect))
    cdef Term* term
    cdef Aspect* aspect
    cdef Py_ssize_t row, n_rows = candidates.shape[0]
    cdef int64_t k
    cdef int32_t i, edge
    cdef float weakest
    with nogil:
        for row in range(n_rows):
            for k in range(raw.indptr[row], raw.indptr[row + 1]):
                term = &terms[raw.indices[k]]
                term.given = max(term.given, raw_scores[k])
            for k in range(closed.indptr[row], closed.indptr[row + 1]):
                i = closed.indices[k]
                terms[i].propagated = scores[k]
                if not is_root[i]:
                    aspect = &aspects[aspect_of[i]]
                    aspect.top = max(aspect.top, scores[k])
                    aspect.total += scores[k]
                for edge in range(parents.start[i], parents.start[i + 1]):
                    term = &terms[parents.terms[edge]]
                    term.best_child = max(term.best_child, scores[k])
                    term.all_children += scores[k]
            for i in range(n_aspects):
                aspects[i].log_total = log1pf(aspects[i].total)

            for k in range(wanted.indptr[row], wanted.indptr[row + 1]):
                i, weakest = wanted.indices[k], 1
                term, aspect = &terms[i], &aspects[aspect_of[i]]
                for edge in range(parents.start[i], parents.start[i + 1]):
                    weakest = min(weakest, terms[parents.terms[edge]].propagated)
                out[0, k] = term.given
                out[1, k] = term.propagated
                out[2, k] = sqrtf(term.propagated)
                out[3, k] = term.propagated / max(aspect.top, <float>1e-3)
                out[4, k] = weakest
                out[5, k] = term.best_child
                out[6, k] = sqrtf(term.all_children)
                out[7, k] = aspect.top
                out[8, k] = aspect.log_total

            for k in range(closed.indptr[row], closed.indptr[row + 1]):
                terms[closed.indices[k]] = Term(0, 0, 0, 0)
            for i in range(n_aspects):
                aspects[i] = Aspect(0, 0, 0)


def run_networks(
    const float[:, ::1] features,
    const int32_t[::1] network_of,
    const float[:, ::1] networks,
    float[::1] out,
):
    """Write to `out` the log-odds for each column of `features`, by the network of its number.

    A row of `networks` is the `values` of a `Perceptron` with `N_HIDDEN` units and one output.
    """
    cdef Py_ssize_t k, i, j, n_features = features.shape[0]
    cdef const float* weights
    cdef vec[MOST_VECTORS] hidden
    cdef vec feature, total
    cdef real[HIDDEN] lanes
    if networks.shape[1] != (n_features + 2) * HIDDEN + 1:
        raise ValueError("The networks do not fit the features.")
    with nogil:
        for k in range(features.shape[1]):
            weights = &networks[network_of[k], 0]
            for j in range(HIDDEN // LANES):
                hidden[j] = load(<const real*>weights + n_features * HIDDEN + j * LANES)
            for i in range(n_features):
                feature = splat(features[i, k])
                for j in range(HIDDEN // LANES):
                    hidden[j] = hidden[j] + feature * load(<const real*>weights + j * LANES)
                weights += HIDDEN
            weights += HIDDEN
            total = splat(0)
            for j in range(HIDDEN // LANES):
                total = total + maximum(hidden[j], splat(0)) * load(
                    <const real*>weights + j * LANES
                )
            store(lanes, total)
            out[k] = weights[HIDDEN]
            for j in range(LANES):
                out[k] += lanes[j]
