"""Isotonic regression for one protein at a time, in double precision."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t

from adjacent_violators cimport HeapEntry, Pooled, pool_adjacent
from arena cimport allocate
from min_cuts cimport Arc, Node, build_network, divide
from isotonic_problem cimport Problem, find

# Two means that differ by less than this, relatively, differ by rounding alone.
cdef double ROUNDING = 1e-14
# Local repairs may visit this many times the number of terms. After that, whole connected
# components are solved by minimum cuts, which bounds the worst case.
cdef int REPAIR_BUDGET = 4


@cython.final
cdef class Pool:
    """One thread's solver. Fill `problem`, then call `solve`."""

    def __init__(self, Py_ssize_t most_terms, Py_ssize_t most_edges):
        cdef Py_ssize_t n = most_terms + 1, m = most_edges + 1
        self.arena = arena = []
        self.problem.score = <double*>allocate(arena, n * sizeof(double))
        self.problem.weight = <double*>allocate(arena, n * sizeof(double))
        self.problem.floor = <double*>allocate(arena, n * sizeof(double))
        self.problem.value = <double*>allocate(arena, n * sizeof(double))
        self.problem.block = <int32_t*>allocate(arena, n * sizeof(int32_t))
        self.problem.parent = <int32_t*>allocate(arena, m * sizeof(int32_t))
        self.problem.child = <int32_t*>allocate(arena, m * sizeof(int32_t))
        self.pooled = <Pooled*>allocate(arena, n * sizeof(Pooled))
        self.heap = <HeapEntry*>allocate(arena, m * sizeof(HeapEntry)) + 1
        self.network.nodes = <Node*>allocate(arena, n * sizeof(Node))
        self.network.arcs = <Arc*>allocate(arena, 2 * m * sizeof(Arc))
        self.network.label = <int32_t*>allocate(arena, n * sizeof(int32_t))
        self.network.queue = <int32_t*>allocate(arena, 2 * n * sizeof(int32_t))
        self.network.pending = <int32_t*>allocate(arena, n * sizeof(int32_t))
        self.edges = <int32_t*>allocate(arena, m * sizeof(int32_t))
        self.leader = <int32_t*>allocate(arena, n * sizeof(int32_t))
        self.sizes = <int32_t*>allocate(arena, n * sizeof(int32_t))
        self.members = <int32_t*>allocate(arena, n * sizeof(int32_t))

    cdef void solve(self, bint exact) noexcept nogil:
        cdef Problem problem = self.problem
        cdef int i, edge
        for i in range(problem.n_terms):
            problem.floor[i] = problem.score[i]
        for edge in range(problem.n_edges):
            i = problem.child[edge]
            problem.floor[i] = min(problem.floor[i], problem.floor[problem.parent[edge]])
        for i in range(problem.n_terms):
            if problem.weight[i] == 0:
                problem.score[i] = problem.floor[i]
        if exact:
            self.project()
        else:
            self.approximate()

    cdef void approximate(self) noexcept nogil:
        """Generalised pool-adjacent-violators over all edges."""
        cdef int edge
        for edge in range(self.problem.n_edges):
            self.edges[edge] = edge
        pool_adjacent(self.problem, self.edges, self.problem.n_edges, self.pooled, self.heap)

    cdef void project(self) noexcept nogil:
        """The exact projection.

        Blocks that are each optimal alone are optimal together if no edge between
        them is violated. Pooling along a spanning forest gives such blocks cheaply;
        those joined by a violated edge are then solved again by minimum cuts.
        """
        cdef int n_edges = self.choose_forest(), repaired
        cdef Py_ssize_t budget = REPAIR_BUDGET * <Py_ssize_t>self.problem.n_terms
        pool_adjacent(self.problem, self.edges, n_edges, self.pooled, self.heap)
        if n_edges == self.problem.n_edges:
            return
        build_network(self.network, self.problem)
        while budget > 0:
            repaired = self.repair(False)
            if not repaired:
                return
            budget -= repaired + self.problem.n_terms // 16
        self.repair(True)

    cdef int choose_forest(self) noexcept nogil:
        """Choose for each term the edge to its lowest parent, the one most likely to bind."""
        cdef Problem problem = self.problem
        cdef double* bounds = <double*>self.heap  # free until pooling starts
        cdef double bound
        cdef int edge, child, parent, previous = -1, n_chosen = 0, chosen = 0
        cdef bint first, better
        for edge in range(problem.n_edges):
            child, parent = problem.child[edge], problem.parent[edge]
            bound = problem.score[parent] + problem.floor[parent]
            bounds[edge] = bound
            first = child != previous
            better = first | (bound <= bounds[chosen])
            n_chosen += first
            chosen += better * (edge - chosen)
            self.edges[n_chosen - 1] = chosen
            previous = child
        return n_chosen

    cdef int repair(self, bint everything) noexcept nogil:
        """Join the blocks across violated edges, or across all, and project each such group.

        Returns the number of terms in those groups.
        """
        cdef Problem problem = self.problem
        cdef int32_t* leader = self.leader
        cdef int32_t* sizes = self.sizes
        cdef int32_t* joined = self.network.queue
        cdef int i, k, edge, a, b, n_violated = 0, n_joined = 0, start = 0, stop
        cdef double below, gap
        for edge in range(problem.n_edges):
            below = problem.value[problem.child[edge]]
            gap = below - problem.value[problem.parent[edge]]
            self.edges[n_violated] = edge
            n_violated += everything | (gap > ROUNDING * fabs(below))
        if not n_violated:
            return 0
        for i in range(problem.n_terms):
            leader[i], sizes[i] = i, -1
        for k in range(n_violated):
            a = find(leader, problem.block[problem.parent[self.edges[k]]])
            b = find(leader, problem.block[problem.child[self.edges[k]]])
            leader[max(a, b)] = min(a, b)
            sizes[a] = sizes[b] = 0
        for i in range(problem.n_terms):
            joined[n_joined] = i
            n_joined += sizes[problem.block[i]] == 0

        # A counting sort brings each group's terms together.
        for k in range(n_joined):
            i = joined[k]
            problem.block[i] = find(leader, problem.block[i])
            sizes[problem.block[i]] += 1
        for k in range(n_joined):
            i = joined[k]
            if problem.block[i] == i:
                start, sizes[i] = start + sizes[i], start
        for k in range(n_joined):
            i = joined[k]
            self.members[sizes[problem.block[i]]] = i
            sizes[problem.block[i]] += 1
        start = 0
        while start < n_joined:
            stop = sizes[problem.block[self.members[start]]]
            divide(self.network, problem, self.members + start, stop - start)
            start = stop
        return n_joined
