"""Takes proteins down fitted trees, and adds up the leaves that they reach.

The trees' arrays are the user's to change or to load from a file, so every index is checked.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from arena cimport allocate, allocate_zeros
from node cimport Node
from rows cimport Rows, rows_of


@cython.final
cdef class Router:
    """One thread's memory for predicting. Its methods return False if the trees are damaged."""

    cdef list arena
    cdef const Node[::1] nodes
    cdef const int64_t[::1] roots, starts
    cdef const int32_t[::1] terms
    cdef const float[::1] shares
    cdef Py_ssize_t n_features
    cdef double* row
    cdef int64_t* descending

    def __init__(self, trees, Py_ssize_t n_features):
        self.arena = []
        self.nodes, self.roots, self.starts = trees.nodes, trees.roots, trees.starts
        self.terms, self.shares, self.n_features = trees.terms, trees.shares, n_features
        self.row = <double*>allocate_zeros(self.arena, 8 * n_features)
        self.descending = <int64_t*>allocate(self.arena, 8 * self.roots.shape[0])

    def dense(self, const double[:, ::1] X, int64_t[:, ::1] leaves):
        """Write the leaf that each protein reaches in each tree."""
        cdef Py_ssize_t p
        cdef bint sound = True
        with nogil:
            for p in range(X.shape[0]):
                sound &= self.descend(&X[p, 0], &leaves[p, 0])
        return sound

    def sparse(self, X, int64_t[:, ::1] leaves):
        """Like `dense`, for a CSR matrix."""
        cdef list arena = []
        cdef Rows rows = rows_of(X, arena)
        cdef const double[::1] values = X.data
        cdef Py_ssize_t p, k
        cdef bint sound = True
        with nogil:
            for p in range(leaves.shape[0]):
                for k in range(rows.start[p], rows.start[p + 1]):
                    self.row[rows.terms[k]] += values[k]
                sound &= self.descend(self.row, &leaves[p, 0])
                for k in range(rows.start[p], rows.start[p + 1]):
                    self.row[rows.terms[k]] = 0
        return sound

    cdef bint descend(self, const double* row, int64_t* places) noexcept nogil:
        # All the trees step in turn and without a branch, so no step waits for the last.
        cdef const Node* nodes = &self.nodes[0]
        cdef const Node* node
        cdef int64_t* trees = self.descending
        cdef uint64_t n_nodes = self.nodes.shape[0], n_features = self.n_features, place
        cdef Py_ssize_t i, tree, n_left, n = 0
        cdef double value
        for tree in range(self.roots.shape[0]):
            place = places[tree] = self.roots[tree]
            if place >= n_nodes:
                return False
            trees[n] = tree
            n += nodes[place].feature >= 0
        while n:
            n_left, n = n, 0
            for i in range(n_left):
                tree = trees[n] = trees[i]
                node = &nodes[places[tree]]
                if <uint64_t>node.feature >= n_features or node.next <= places[tree]:
                    return False
                value = row[node.feature]
                place = places[tree] = <uint64_t>node.next + (
                    (value > node.threshold) | ((value != value) & (node.missing_left == 0))
                )
                if place >= n_nodes:
                    return False
                n += nodes[place].feature >= 0
        for tree in range(self.roots.shape[0]):
            places[tree] = nodes[places[tree]].next
        return True

    def add(self, const int64_t[:, ::1] leaves, const uint8_t[:, :] voting, float[:, ::1] sums):
        """Add the shares in each protein's `leaves` to its `sums`, for the `voting` trees."""
        cdef Py_ssize_t p, tree
        cdef bint sound = True
        with nogil:
            for p in range(leaves.shape[0]):
                for tree in range(leaves.shape[1]):
                    if voting[p, tree]:
                        sound &= self.add_leaf(leaves[p, tree], &sums[p, 0], sums.shape[1])
        return sound

    cdef inline bint add_leaf(self, int64_t leaf, float* sums, uint64_t n_terms) noexcept nogil:
        if not 0 <= leaf < self.starts.shape[0] - 1:
            return False
        cdef const int32_t* terms = &self.terms[0]
        cdef const float* shares = &self.shares[0]
        cdef Py_ssize_t k, start = self.starts[leaf], stop = self.starts[leaf + 1]
        if start < 0 or stop > min(self.terms.shape[0], self.shares.shape[0]):
            return False
        for k in range(start, stop):
            if <uint64_t>terms[k] >= n_terms:
                return False
            sums[terms[k]] += shares[k]
        return True
