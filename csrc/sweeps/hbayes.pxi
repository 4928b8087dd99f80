# The Bayes-optimal labelling for the H-loss.
#
# Uses `Tile` and `Step` from tile.pxi, and `lowest` from bounds.pxi.

cdef class HBayes(Step):
    """Label each term 1 or 0 by the expected loss of its subtree.

    A row of `costs` holds a term's cost for a false positive, the factor on the sum
    of its children's losses, and the factor on its own loss as a child.
    """

    cdef const real[:, ::1] costs
    cdef bint conditional

    def __init__(self, const real[:, ::1] costs, bint conditional):
        self.costs = costs
        self.conditional = conditional

    cdef void* scratch(self, plan, list arena) except? NULL:
        return allocate(arena, len(plan.slots) * sizeof(uint16_t))

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef const real* costs = &self.costs[0, 0]
        cdef const real* cost
        cdef const int32_t* slots = tile.slots
        cdef Relation parents = tile.parents, children = tile.children
        cdef bint conditional = self.conditional
        cdef uint16_t* rejected = <uint16_t*>tile.scratch  # the lanes where a term is 0
        cdef vec* q = tile.scores
        cdef vec zero = splat(0), one = splat(1), two = splat(2)
        cdef vec p, bound, below, c, yes, no
        cdef unsigned lanes
        cdef int i, k, n_inner = tile.n_inner
        if not conditional:
            for i in range(n_inner):
                q[i] = lowest(q, parents, i, q[i])
        for i in reversed(range(tile.n_terms)):
            p = q[i]
            cost = costs + 3 * slots[i]
            if not conditional:
                bound = lowest(q, parents, i, one)
                p = maximum(minimum(p, bound) / bound, zero)  # 0 / 0 is 0
            c = splat(cost[0])
            yes, no = c * (one - p), (two - c) * p
            if i < n_inner:
                below = zero
                for k in range(children.start[i], children.start[i + 1]):
                    below = below + q[children.terms[k]]
                yes = yes + p * (below * splat(cost[1]))
            q[i] = minimum(yes, no) * splat(cost[2])
            rejected[i] = lanes_of(above(yes, no))
        for i in range(tile.n_terms):
            lanes = rejected[i]
            for k in range(parents.start[i], parents.start[i + 1]):
                lanes |= rejected[parents.terms[k]]
            rejected[i] = lanes
            q[i] = where(mask_of(lanes), zero, one)
