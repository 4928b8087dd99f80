"""Grows predictive clustering trees on sparse labels.

After a split the larger child keeps the node's totals, less those of the smaller one, which
waits on a stack. So a split that peels a few proteins off many costs only those few, and
the very deep trees of sparse features stay cheap.
"""

cimport cython
from libc.math cimport INFINITY, NAN, isnan, log
from libc.stdint cimport int32_t, int64_t, uint64_t

from arena cimport allocate, allocate_zeros
from csr_rows cimport CsrRows, borrow_csr
from intrinsics cimport lowest_bit, prefetch
from tree_node cimport Node

include "sorted_features.pxi"
include "impurity.pxi"
include "split_search.pxi"


cdef struct Pending:
    # A node that is not yet split or made a leaf. It has members.proteins[start:stop].
    Py_ssize_t index, depth, start, stop


@cython.final
cdef class Grower:
    """One thread's memory for growing trees. It calls `pause` now and then, which may raise."""

    cdef Columns columns
    cdef Impurity labels
    cdef Splitter splitter
    cdef Py_ssize_t max_depth, min_split
    cdef const double[::1] least_gains
    cdef Members members
    cdef Pending* stack
    cdef Node* nodes
    cdef int32_t* leaf_sizes
    cdef int32_t* terms
    cdef float* fractions
    cdef Py_ssize_t n_pending, n_nodes, n_leaves, n_fractions

    def __init__(self, Columns columns, labels, term_weights, limits, pause):
        cdef Py_ssize_t n = labels.shape[0]
        self.columns = columns
        self.labels = Impurity(labels, term_weights, limits.entropy)
        self.splitter = Splitter(columns, self.labels, limits, pause)
        self.max_depth, self.least_gains = limits.max_depth, limits.least_gains
        self.min_split = max(limits.min_samples_split, 2 * limits.min_samples_leaf)
        arena = self.labels.arena
        self.members.proteins = <int32_t*>allocate(arena, 4 * n)
        self.members.positions = <int32_t*>allocate(arena, 4 * n)
        self.stack = <Pending*>allocate(arena, sizeof(Pending) * n)
        self.nodes = <Node*>allocate(arena, sizeof(Node) * 2 * n)
        self.leaf_sizes = <int32_t*>allocate(arena, 4 * n)
        self.terms = <int32_t*>allocate(arena, 4 * labels.nnz)
        self.fractions = <float*>allocate(arena, 4 * labels.nnz)

    def grow(self, const double[::1] weights, uint64_t seed):
        """Grow a tree on the proteins whose weight is above 0.

        Returns the bytes of its nodes, of how many terms each leaf has, of those terms and
        of the fraction of the leaf's weight that has each term.
        """
        cdef Py_ssize_t p, n = 0
        with nogil:
            for p in range(self.labels.n_proteins):
                self.labels.proteins[p].weight = weights[p]
                self.members.proteins[n], self.members.positions[p] = p, n
                n += weights[p] > 0
            self.splitter.seed(seed)
            self.stack[0] = Pending(0, 0, 0, n)
            self.n_pending = self.n_nodes = 1
            self.n_leaves = self.n_fractions = 0
            while self.n_pending:
                self.n_pending -= 1
                self.grow_branch(self.stack[self.n_pending])
        return (
            (<char*>self.nodes)[:sizeof(Node) * self.n_nodes],
            (<char*>self.leaf_sizes)[:4 * self.n_leaves],
            (<char*>self.terms)[:4 * self.n_fractions],
            (<char*>self.fractions)[:4 * self.n_fractions],
        )

    cdef inline Members members_of(self, Pending node) noexcept nogil:
        return Members(self.members.proteins, self.members.positions, node.start, node.stop)

    cdef int grow_branch(self, Pending node) except -1 nogil:
        """Split `node`, then its larger child, and so on down to a leaf."""
        cdef Pending smaller
        self.labels.empty()
        self.labels.count(self.members_of(node), 1)
        cdef double first_weight = self.labels.weight
        if self.may_split(node):
            self.columns.open(self.members_of(node))
        while (
            self.may_split(node)
            and self.splitter.search(self.members_of(node))
            and self.significant()
        ):
            smaller = self.stack[self.n_pending] = self.split(&node)
            self.n_pending += 1
            self.labels.count(self.members_of(smaller), -1)
            if self.labels.weight < first_weight / 1024:  # recount: subtraction has lost precision
                self.stack[self.n_pending] = node
                self.n_pending += 1
                return 0
        self.add_leaf(node)
        return 0

    cdef inline bint may_split(self, Pending node) noexcept nogil:
        return (
            self.labels.size >= self.min_split and node.depth < self.max_depth
            and not self.labels.pure
        )

    cdef inline bint significant(self) noexcept nogil:
        cdef double least = self.least_gains[self.labels.size]
        return least == 0 or self.splitter.best.gain > least * self.labels.impurity

    cdef Pending split(self, Pending* node) noexcept nogil:
        """Apply the best split. `node` becomes the larger child, and the smaller is returned."""
        cdef Split best = self.splitter.best
        cdef Column column = self.splitter.chosen
        cdef Py_ssize_t middle = self.to_front(best.start, best.stop, node.start)
        if best.with_missing:
            middle = self.to_front(column.n_known, column.n_entries, middle)
        cdef Py_ssize_t depth = node.depth + 1
        cdef Pending scanned = Pending(
            self.n_nodes + (not best.scanned_left), depth, node.start, middle
        )
        cdef Pending rest = Pending(self.n_nodes + best.scanned_left, depth, middle, node.stop)
        cdef bint scanned_more = middle - node.start + best.scanned_left > node.stop - middle
        cdef bint any_missing = column.n_known < column.n_entries
        if not any_missing:  # in prediction, missing values then go to the larger child
            best.with_missing = scanned_more
        self.nodes[node.index] = Node(
            best.threshold,
            self.n_nodes,
            best.feature,
            any_missing,
            best.with_missing == best.scanned_left,
            node.stop - node.start,
            max(best.gain, 0),
        )
        self.n_nodes += 2
        node[0] = scanned if scanned_more else rest
        return rest if scanned_more else scanned

    cdef Py_ssize_t to_front(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t to) noexcept nogil:
        """Move the proteins of the chosen column's entries[start:stop] to positions from `to`.

        Returns the position after the last of them.
        """
        cdef Py_ssize_t i
        cdef int32_t protein, other, position
        for i in range(start, stop):
            protein, other = self.splitter.chosen.entries[i].protein, self.members.proteins[to]
            position = self.members.positions[protein]
            self.members.proteins[position], self.members.positions[other] = other, position
            self.members.proteins[to], self.members.positions[protein] = protein, to
            to += 1
        return to

    cdef void add_leaf(self, Pending node) noexcept nogil:
        cdef Py_ssize_t i, term
        for i in range(self.labels.n_present):
            term = self.terms[self.n_fractions + i] = self.labels.present[i]
            self.fractions[self.n_fractions + i] = (
                self.labels.terms[term].total / self.labels.weight
            )
        self.nodes[node.index] = Node(0, self.n_leaves, -1, False, False, node.stop - node.start, 0)
        self.leaf_sizes[self.n_leaves] = self.labels.n_present
        self.n_fractions += self.labels.n_present
        self.n_leaves += 1
