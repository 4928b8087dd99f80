"""Compares two sets of terms along the hierarchy, one protein at a time."""

from libc.stdint cimport int64_t, uint8_t

from relation cimport Relation, borrow
from csr_rows cimport CsrRows, borrow_csr

import numpy as np


cdef inline void flag(uint8_t* flags, CsrRows rows, Py_ssize_t row, uint8_t value) noexcept nogil:
    cdef int64_t pair
    for pair in range(rows.indptr[row], rows.indptr[row + 1]):
        flags[rows.indices[pair]] = value


cdef inline void flag_path(uint8_t* flags, Relation above, int term, uint8_t value) noexcept nogil:
    cdef int k
    flags[term] = value
    for k in range(above.start[term], above.start[term + 1]):
        flags[above.terms[k]] = value


cdef inline int count_flags(const uint8_t* flags, Relation above, int term) noexcept nogil:
    cdef int k, count = 0
    for k in range(above.start[term], above.start[term + 1]):
        count += flags[above.terms[k]]
    return count


def best_overlap(leaves, others, ancestors):
    """For each protein, the sum over its `leaves` of the best overlap with one of its `others`.

    The overlap is the fraction of the leaf and its ancestors that are also the other term or
    its ancestors.
    """
    cdef list arena = []
    cdef CsrRows ours = borrow_csr(leaves, arena), theirs = borrow_csr(others, arena)
    cdef Relation above = borrow(ancestors)
    cdef uint8_t[::1] on_path = np.zeros(len(ancestors), np.uint8)
    cdef double[::1] totals = np.zeros(leaves.shape[0])
    cdef Py_ssize_t protein, pair, other
    cdef int leaf, term, most
    with nogil:
        for protein in range(totals.shape[0]):
            for pair in range(ours.indptr[protein], ours.indptr[protein + 1]):
                leaf, most = ours.indices[pair], 0
                flag_path(&on_path[0], above, leaf, 1)
                for other in range(theirs.indptr[protein], theirs.indptr[protein + 1]):
                    term = theirs.indices[other]
                    most = max(most, on_path[term] + count_flags(&on_path[0], above, term))
                flag_path(&on_path[0], above, leaf, 0)
                totals[protein] += most / (above.start[leaf + 1] - above.start[leaf] + 1.0)
    return np.asarray(totals)


def first_misses(wanted, given, parents, const double[::1] costs):
    """Each protein's cost for the `wanted` terms that are not `given` though all parents are."""
    cdef list arena = []
    cdef CsrRows ours = borrow_csr(wanted, arena), theirs = borrow_csr(given, arena)
    cdef Relation above = borrow(parents)
    cdef uint8_t[::1] is_given = np.zeros(len(parents), np.uint8)
    cdef double[::1] totals = np.zeros(wanted.shape[0])
    cdef Py_ssize_t protein, pair
    cdef int term, n_parents
    with nogil:
        for protein in range(totals.shape[0]):
            flag(&is_given[0], theirs, protein, 1)
            for pair in range(ours.indptr[protein], ours.indptr[protein + 1]):
                term = ours.indices[pair]
                n_parents = above.start[term + 1] - above.start[term]
                if not is_given[term] and count_flags(&is_given[0], above, term) == n_parents:
                    totals[protein] += costs[term]
            flag(&is_given[0], theirs, protein, 0)
    return np.asarray(totals)
