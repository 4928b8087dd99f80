"""Takes proteins down fitted trees, and adds up the leaves that they reach.

A user can change the trees' arrays or load them from a file, so every index is checked.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from arena cimport allocate, allocate_zeros
from csr_rows cimport CsrRows, borrow_csr
from intrinsics cimport prefetch
from tree_node cimport Node


cdef struct Span:
    int64_t start, stop


@cython.final
cdef class Router:
    """One thread's memory for predicting. Its methods return False if the trees are damaged."""

    cdef list arena
    cdef const Node[::1] nodes
    cdef const int64_t[::1] roots, starts
    cdef const int32_t[::1] terms
    cdef const float[::1] fractions
    cdef Py_ssize_t n_features
    cdef double* row
    cdef int64_t* descending
    cdef Span* spans

    def __init__(self, trees, Py_ssize_t n_features):
        self.arena = []
        self.nodes, self.roots, self.starts = trees.nodes, trees.roots, trees.starts
        self.terms, self.fractions, self.n_features = trees.terms, trees.shares, n_features
        self.row = <double*>allocate_zeros(self.arena, 8 * n_features)
        self.descending = <int64_t*>allocate(self.arena, 8 * self.roots.shape[0])
        self.spans = <Span*>allocate(self.arena, sizeof(Span) * self.roots.shape[0])

    def dense(self, const double[:, ::1] X, int64_t[:, ::1] leaves):
        """Write the leaf that each protein reaches in each tree."""
        cdef Py_ssize_t p
        cdef bint valid = True
        with nogil:
            for p in range(X.shape[0]):
                valid &= self.descend(&X[p, 0], &leaves[p, 0])
        return valid

    def sparse(self, X, int64_t[:, ::1] leaves):
        """Like `dense`, for a CSR matrix."""
        cdef list arena = []
        cdef CsrRows rows = borrow_csr(X, arena)
        cdef const double[::1] values = X.data
        cdef Py_ssize_t p, k
        cdef bint valid = True
        with nogil:
            for p in range(leaves.shape[0]):
                for k in range(rows.indptr[p], rows.indptr[p + 1]):
                    self.row[rows.indices[k]] += values[k]
                valid &= self.descend(self.row, &leaves[p, 0])
                for k in range(rows.indptr[p], rows.indptr[p + 1]):
                    self.row[rows.indices[k]] = 0
        return valid

    @cython.boundscheck(False)  # it makes its own checks, for arrays that may even be empty
    cdef bint descend(self, const double* row, int64_t* at) noexcept nogil:
        # The trees take turns, so each one's next node is fetched while the others step.
        cdef const Node* nodes = &self.nodes[0]
        cdef const Node* node
        cdef int64_t* trees = self.descending
        cdef uint64_t n_nodes = self.nodes.shape[0], n_features = self.n_features
        cdef Py_ssize_t i, tree, n_left, n = self.roots.shape[0]
        cdef double value
        for tree in range(n):
            trees[tree], at[tree] = tree, self.roots[tree]
        while n:
            n_left, n = n, 0
            for i in range(n_left):
                tree = trees[i]
                if <uint64_t>at[tree] >= n_nodes:
                    return False
                node = &nodes[at[tree]]
                if node.feature < 0:
                    at[tree] = node.next
                    continue
                if <uint64_t>node.feature >= n_features or node.next <= at[tree]:
                    return False
                value = row[node.feature]
                at[tree] = <uint64_t>node.next + (
                    (value > node.threshold) | ((value != value) & (node.missing_left == 0))
                )
                prefetch(nodes + at[tree])
                trees[n] = tree
                n += 1
        return True

    def add(self, const int64_t[:, ::1] leaves, const uint8_t[:, :] voting, float[:, ::1] sums):
        """Add the fractions in each protein's `leaves` to its `sums`, for the `voting` trees."""
        cdef Py_ssize_t p, tree, n
        cdef int64_t leaf
        cdef bint valid = True
        with nogil:
            for p in range(leaves.shape[0]):
                n = 0
                for tree in range(leaves.shape[1]):
                    leaf = leaves[p, tree]
                    if not 0 <= leaf < self.starts.shape[0] - 1:
                        valid = False
                    else:
                        self.spans[n] = Span(self.starts[leaf], self.starts[leaf + 1])
                        n += voting[p, tree]
                valid &= self.add_spans(n, &sums[p, 0], sums.shape[1])
        return valid

    @cython.boundscheck(False)  # it makes its own checks too
    cdef bint add_spans(self, Py_ssize_t n, float* sums, uint64_t n_terms) noexcept nogil:
        cdef const int32_t* terms = &self.terms[0]
        cdef const float* fractions = &self.fractions[0]
        cdef Py_ssize_t i, k, end = min(self.terms.shape[0], self.fractions.shape[0])
        cdef Span span
        for i in range(n):
            span = self.spans[min(i + 4, n - 1)]
            for k in range(max(span.start, 0), min(span.stop, end), 16):
                prefetch(terms + k)
                prefetch(fractions + k)
            span = self.spans[i]
            if span.start < 0 or span.stop > end:
                return False
            for k in range(span.start, span.stop):
                if <uint64_t>terms[k] >= n_terms:
                    return False
                sums[terms[k]] += fractions[k]
        return True
