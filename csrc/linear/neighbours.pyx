# distutils: define_macros=HIERFAST_BITS=32
"""Sums over the neighbours of nodes. Matrices are checked CSR arrays with int64 indices."""

from libc.stdint cimport int64_t

from simd cimport LANES, load, real, splat, store, vec

cdef enum:
    VECTORS = 8  # as many sums as stay in registers

WIDTH = VECTORS * LANES


def add_votes(edges, labels, float[:, ::1] votes, Py_ssize_t start):
    """Add to `votes` the rows of ``edges @ labels`` from `start` on; `labels` stores only ones."""
    cdef const int64_t[::1] indptr = edges.indptr, neighbours = edges.indices
    cdef const int64_t[::1] starts = labels.indptr, terms = labels.indices
    cdef const float[::1] weights = edges.data
    cdef Py_ssize_t row, edge, at
    cdef float weight
    cdef float* sums
    with nogil:
        for row in range(votes.shape[0]):
            sums = &votes[row, 0]
            for edge in range(indptr[start + row], indptr[start + row + 1]):
                weight = weights[edge]
                for at in range(starts[neighbours[edge]], starts[neighbours[edge] + 1]):
                    sums[terms[at]] += weight


def multiply(edges, const float[:, ::1] tile, float[:, ::1] out, Py_ssize_t start):
    """Set `out` to the rows of ``edges @ tile`` from `start` on. Both have WIDTH columns."""
    cdef const int64_t[::1] indptr = edges.indptr, neighbours = edges.indices
    cdef const float[::1] weights = edges.data
    cdef Py_ssize_t row, edge, k
    cdef const float* values
    cdef vec weight
    cdef vec sums[VECTORS]
    with nogil:
        for row in range(out.shape[0]):
            for k in range(VECTORS):
                sums[k] = splat(0)
            for edge in range(indptr[start + row], indptr[start + row + 1]):
                weight, values = splat(weights[edge]), &tile[neighbours[edge], 0]
                for k in range(VECTORS):
                    sums[k] += weight * get(values, k)
            for k in range(VECTORS):
                put(&out[row, 0], k, sums[k])


def descend(
    float[:, ::1] x, float[:, ::1] r, float[:, ::1] p, const float[:, ::1] Sp, float[::1] energy
):
    """One step of conjugate gradients on ``(I - S) x = b`` for each of WIDTH columns.

    `r` is the residual, `energy` its squared norm, `p` the direction and `Sp` is ``S @ p``.
    """
    cdef Py_ssize_t row, k
    cdef vec sums[VECTORS]
    cdef vec steps[VECTORS]
    cdef vec direction, residual
    cdef vec tiny = splat(1e-30)  # so that a column that is solved stays as it is
    with nogil:
        for k in range(VECTORS):
            sums[k] = tiny
        for row in range(x.shape[0]):
            for k in range(VECTORS):
                direction = get(&p[row, 0], k)
                sums[k] += direction * (direction - get(&Sp[row, 0], k))
        for k in range(VECTORS):
            steps[k], sums[k] = get(&energy[0], k) / sums[k], splat(0)
        for row in range(x.shape[0]):
            for k in range(VECTORS):
                direction = get(&p[row, 0], k)
                residual = get(&r[row, 0], k) - steps[k] * (direction - get(&Sp[row, 0], k))
                put(&x[row, 0], k, get(&x[row, 0], k) + steps[k] * direction)
                put(&r[row, 0], k, residual)
                sums[k] += residual * residual
        for k in range(VECTORS):
            steps[k] = sums[k] / (get(&energy[0], k) + tiny)
            put(&energy[0], k, sums[k])
        for row in range(x.shape[0]):
            for k in range(VECTORS):
                put(&p[row, 0], k, get(&r[row, 0], k) + steps[k] * get(&p[row, 0], k))


cdef inline vec get(const float* row, Py_ssize_t k) noexcept nogil:
    return load(<const real*>row + k * LANES)


cdef inline void put(float* row, Py_ssize_t k, vec values) noexcept nogil:
    store(<real*>row + k * LANES, values)
