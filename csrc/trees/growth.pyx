"""Grows predictive clustering trees on sparse labels.

After a split the larger child keeps the node's totals, less those of the smaller one, which
waits on a stack. So a split that peels a few proteins off many costs only those few, and
the very deep trees of sparse features stay cheap.
"""

cimport cython
from libc.math cimport INFINITY, NAN, isnan, log
from libc.stdint cimport int32_t, int64_t, uint64_t

from arena cimport allocate, allocate_zeros
from node cimport Node, prefetch
from rows cimport Rows, rows_of

include "columns.pxi"
include "impurity.pxi"
include "splits.pxi"


cdef struct Bud:
    Py_ssize_t node, depth, start, stop


@cython.final
cdef class Grower:
    """One thread's memory for growing trees. It calls `pause` now and then, which may raise."""

    cdef Columns columns
    cdef Impurity labels
    cdef Splitter splitter
    cdef Py_ssize_t max_depth, min_split
    cdef const double[::1] least_gains
    cdef Members members
    cdef Bud* buds
    cdef Node* nodes
    cdef int32_t* leaf_sizes
    cdef int32_t* terms
    cdef float* shares
    cdef Py_ssize_t n_buds, n_nodes, n_leaves, n_shares

    def __init__(self, Columns columns, labels, term_weights, limits, pause):
        cdef Py_ssize_t n = labels.shape[0]
        self.columns = columns
        self.labels = Impurity(labels, term_weights, limits.entropy)
        self.splitter = Splitter(columns, self.labels, limits, pause)
        self.max_depth, self.least_gains = limits.max_depth, limits.least_gains
        self.min_split = max(limits.min_samples_split, 2 * limits.min_samples_leaf)
        arena = self.labels.arena
        self.members.proteins = <int32_t*>allocate(arena, 4 * n)
        self.members.places = <int32_t*>allocate(arena, 4 * n)
        self.buds = <Bud*>allocate(arena, sizeof(Bud) * n)
        self.nodes = <Node*>allocate(arena, sizeof(Node) * 2 * n)
        self.leaf_sizes = <int32_t*>allocate(arena, 4 * n)
        self.terms = <int32_t*>allocate(arena, 4 * labels.nnz)
        self.shares = <float*>allocate(arena, 4 * labels.nnz)

    def grow(self, const double[::1] weights, uint64_t seed):
        """Grow a tree on the proteins whose weight is above 0.

        Returns the bytes of its nodes, of how many terms each leaf has, of those terms and
        of their shares.
        """
        cdef Py_ssize_t p, n = 0
        with nogil:
            for p in range(self.labels.n_proteins):
                self.labels.proteins[p].weight = weights[p]
                self.members.proteins[n], self.members.places[p] = p, n
                n += weights[p] > 0
            self.splitter.seed(seed)
            self.buds[0] = Bud(0, 0, 0, n)
            self.n_buds = self.n_nodes = 1
            self.n_leaves = self.n_shares = 0
            while self.n_buds:
                self.n_buds -= 1
                self.shoot(self.buds[self.n_buds])
        return (
            (<char*>self.nodes)[:sizeof(Node) * self.n_nodes],
            (<char*>self.leaf_sizes)[:4 * self.n_leaves],
            (<char*>self.terms)[:4 * self.n_shares],
            (<char*>self.shares)[:4 * self.n_shares],
        )

    cdef inline Members of(self, Bud bud) noexcept nogil:
        return Members(self.members.proteins, self.members.places, bud.start, bud.stop)

    cdef int shoot(self, Bud bud) except -1 nogil:
        """Split `bud`, then its larger child, and so on down to a leaf."""
        cdef Bud smaller
        self.labels.empty()
        self.labels.count(self.of(bud), 1)
        cdef double first_weight = self.labels.weight
        if self.may_split(bud):
            self.columns.open(self.of(bud))
        while self.may_split(bud) and self.splitter.search(self.of(bud)) and self.significant():
            smaller = self.buds[self.n_buds] = self.split(&bud)
            self.n_buds += 1
            self.labels.count(self.of(smaller), -1)
            if self.labels.weight < first_weight / 1024:  # too many digits have cancelled
                self.buds[self.n_buds] = bud
                self.n_buds += 1
                return 0
        self.add_leaf(bud)
        return 0

    cdef inline bint may_split(self, Bud bud) noexcept nogil:
        return (
            self.labels.size >= self.min_split and bud.depth < self.max_depth
            and not self.labels.pure
        )

    cdef inline bint significant(self) noexcept nogil:
        cdef double least = self.least_gains[self.labels.size]
        return least == 0 or self.splitter.best.gain > least * self.labels.impurity

    cdef Bud split(self, Bud* bud) noexcept nogil:
        """Apply the best split. `bud` becomes the larger child, and the smaller is returned."""
        cdef Split best = self.splitter.best
        cdef Column column = self.splitter.chosen
        cdef Py_ssize_t middle = self.to_front(best.start, best.stop, bud.start)
        if best.with_missing:
            middle = self.to_front(column.n_known, column.n_entries, middle)
        cdef Py_ssize_t depth = bud.depth + 1
        cdef Bud passed = Bud(self.n_nodes + (not best.passed_left), depth, bud.start, middle)
        cdef Bud rest = Bud(self.n_nodes + best.passed_left, depth, middle, bud.stop)
        cdef bint passed_more = middle - bud.start + best.passed_left > bud.stop - middle
        cdef bint any_missing = column.n_known < column.n_entries
        if not any_missing:  # those that lack the value later will join the majority
            best.with_missing = passed_more
        self.nodes[bud.node] = Node(
            best.threshold,
            self.n_nodes,
            best.feature,
            any_missing,
            best.with_missing == best.passed_left,
            bud.stop - bud.start,
            max(best.gain, 0),
        )
        self.n_nodes += 2
        bud[0] = passed if passed_more else rest
        return rest if passed_more else passed

    cdef Py_ssize_t to_front(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t to) noexcept nogil:
        """Swap some of the chosen column's proteins to the places from `to`; return their end."""
        cdef Py_ssize_t i
        cdef int32_t protein, other, place
        for i in range(start, stop):
            protein, other = self.splitter.chosen.entries[i].protein, self.members.proteins[to]
            place = self.members.places[protein]
            self.members.proteins[place], self.members.places[other] = other, place
            self.members.proteins[to], self.members.places[protein] = protein, to
            to += 1
        return to

    cdef void add_leaf(self, Bud bud) noexcept nogil:
        cdef Py_ssize_t i, term
        for i in range(self.labels.n_present):
            term = self.terms[self.n_shares + i] = self.labels.present[i]
            self.shares[self.n_shares + i] = self.labels.terms[term].total / self.labels.weight
        self.nodes[bud.node] = Node(0, self.n_leaves, -1, False, False, bud.stop - bud.start, 0)
        self.leaf_sizes[self.n_leaves] = self.labels.n_present
        self.n_shares += self.labels.n_present
        self.n_leaves += 1
