"""Graph algorithms on a whole ontology: depths, inverses and ancestors."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from relation cimport Relation, borrow, invert

import numpy as np


def inverse(relation):
    """The index pointer and ascending indices of the inverse of `relation`."""
    cdef int n_terms = len(relation.indptr) - 1
    cdef Relation source = borrow(relation)
    cdef int32_t[::1] start = np.empty(n_terms + 2, np.int32)
    cdef int32_t[::1] terms = np.empty(len(relation.indices) + 1, np.int32)
    with nogil:
        invert(source, n_terms, Relation(&start[0], &terms[0]))
    return np.asarray(start)[:n_terms + 1], np.asarray(terms)[:len(relation.indices)]


def depths(children):
    """Each term's longest path from a root, or -1 for a term in or below a cycle."""
    cdef int n_terms = len(children.indptr) - 1
    cdef Relation below = borrow(children)
    n_parents = np.bincount(children.indices, minlength=n_terms)
    roots = np.flatnonzero(n_parents == 0)
    cdef Py_ssize_t[::1] waiting = n_parents
    cdef Py_ssize_t[::1] queue = np.append(roots, np.empty(n_terms, np.intp))
    cdef int32_t[::1] depth = np.where(n_parents, -1, 0).astype(np.int32)
    cdef Py_ssize_t head = 0, tail = len(roots), parent, child, k
    with nogil:
        while head < tail:
            parent = queue[head]
            head += 1
            for k in range(below.start[parent], below.start[parent + 1]):
                child = below.terms[k]
                waiting[child] -= 1
                if not waiting[child]:
                    # The queue is in order of depth, so the last parent is the deepest.
                    depth[child] = depth[parent] + 1
                    queue[tail] = child
                    tail += 1
    return np.asarray(depth)


def reach(parents, const uint8_t[::1] listed, const uint8_t[::1] crossed, int64_t limit):
    """For each term, the `listed` ancestors on paths with only `crossed` terms inside.

    Terms must be in topological order. Returns an index pointer and unordered
    indices, or None once there are more than `limit` pairs.
    """
    cdef int n_terms = len(parents.indptr) - 1
    cdef Relation up = borrow(parents)
    cdef int32_t[::1] start = np.zeros(n_terms + 1, np.int32)
    cdef int32_t[::1] found = np.empty(2 * n_terms, np.int32)
    cdef int32_t[::1] seen_from = np.full(n_terms, -1, np.int32)
    cdef int64_t size = 0
    cdef int term, parent, ancestor, k, j
    for term in range(n_terms):
        if size + term > found.shape[0]:
            grown = np.empty(min(2 * found.shape[0], limit + n_terms), np.int32)
            grown[:size] = found[:size]
            found = grown
        for k in range(up.start[term], up.start[term + 1]):
            parent = up.terms[k]
            if listed[parent] and seen_from[parent] != term:
                seen_from[parent] = term
                found[size] = parent
                size += 1
            if crossed[parent]:
                for j in range(start[parent], start[parent + 1]):
                    ancestor = found[j]
                    if seen_from[ancestor] != term:
                        seen_from[ancestor] = term
                        found[size] = ancestor
                        size += 1
        if size > limit:
            return None
        start[term + 1] = size
    return np.asarray(start), np.asarray(found)[:size]


def not_inherited(ancestors):
    """For each pair of `ancestors`, whether the term's last ancestor lacks that one."""
    cdef Relation up = borrow(ancestors)
    cdef uint8_t[::1] lacks = np.ones(len(ancestors.indices), np.uint8)
    cdef int term, last, j, k
    for term in range(len(ancestors.indptr) - 1):
        k = up.start[term]
        if k < up.start[term + 1]:
            last = up.terms[up.start[term + 1] - 1]
            for j in range(up.start[last], up.start[last + 1]):
                while up.terms[k] != up.terms[j]:
                    k += 1
                lacks[k] = False
    return np.asarray(lacks).view(bool)
