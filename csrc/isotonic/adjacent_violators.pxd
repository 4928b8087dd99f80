# Pool-adjacent-violators: exact on a forest, and GPAV on any other DAG.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from isotonic_problem cimport Problem, find


cdef struct HeapEntry:
    # An edge in the pairing heap of its parent's block. A block's value never rises, so
    # `key`, the value that the child's block once had, is an upper bound.
    double key
    int32_t first
    int32_t next


cdef struct Pooled:
    double total
    double weight_sum
    int32_t heap


cdef inline int meld(HeapEntry* heap, int a, int b) noexcept nogil:
    """Merge the heaps whose tops are `a` and `b`, and return the new top."""
    # Written as arithmetic, because branches on these comparisons would be mispredicted.
    cdef int top = a + (b - a) * (heap[b].key > heap[a].key)
    cdef int other = a + b - top
    heap[other].next = heap[top].first
    heap[top].first += (other - heap[top].first) * (other >= 0)
    return top


cdef inline int pop(HeapEntry* heap, int top) noexcept nogil:
    """Take `top` off its heap and return the new top."""
    cdef int a = heap[top].first, b, rest, pairs = -1
    heap[top].first = -1
    while a >= 0:
        b = heap[a].next
        rest = heap[b].next if b >= 0 else -1
        a = meld(heap, a, b)
        heap[a].next = pairs
        pairs, a = a, rest
    top = -1
    while pairs >= 0:
        rest = heap[pairs].next
        top = meld(heap, top, pairs)
        pairs = rest
    return top


cdef inline void pool_adjacent(
    Problem problem,
    const int32_t* edges,  # IN: the edges to respect, ascending
    int n_edges,
    Pooled* pooled,  # scratch, one per term
    HeapEntry* heap,  # scratch, one per edge, and heap[-1] for the empty heap
) noexcept nogil:
    """From the leaves up, merge each term with its highest child block while that is higher."""
    cdef double* value = problem.value
    cdef int32_t* block = problem.block
    cdef int i, top, edge, below, parent
    (heap - 1)[0] = HeapEntry(-INFINITY, -1, -1)
    for i in range(problem.n_terms):
        pooled[i] = Pooled(problem.weight[i] * problem.score[i], problem.weight[i], -1)
        value[i] = problem.score[i] if problem.weight[i] > 0 else -INFINITY
        block[i] = i
    for i in reversed(range(problem.n_terms)):
        top = pooled[i].heap
        while heap[top].key > value[i]:
            edge, top = top, pop(heap, top)
            below = find(block, problem.child[edge])
            if below == i:
                continue
            if value[below] < heap[edge].key:
                heap[edge].key = value[below]
                top = meld(heap, top, edge)
                continue
            block[below] = i
            pooled[i].total += pooled[below].total
            pooled[i].weight_sum += pooled[below].weight_sum
            value[i] = pooled[i].total / pooled[i].weight_sum
            top = meld(heap, top, pooled[below].heap)
        pooled[i].heap = top
        while n_edges and problem.child[edges[n_edges - 1]] == i:
            n_edges -= 1
            edge = edges[n_edges]
            parent = problem.parent[edge]
            if value[i] > problem.floor[parent]:
                heap[edge] = HeapEntry(value[i], -1, -1)
                pooled[parent].heap = meld(heap, pooled[parent].heap, edge)
    for i in range(problem.n_terms):
        block[i] = block[block[i]]
        value[i] = value[block[i]]
