# The Bayes-optimal labelling for the H-loss.

cdef class HBayes(Step):
    """Label each term 1 or 0 by the expected loss of its subtree; `TopDown` must follow.

    `cost` is that of a false positive at each term. The loss below a term is the sum
    of its children's, each times its `child_share`, times the term's `share`. Unless
    the scores are `conditional` on the parents, they must be consistent already.
    """

    cdef const real[::1] cost
    cdef const real[::1] share
    cdef const real[::1] child_share
    cdef bint conditional

    def __init__(self, cost, share, child_share, bint conditional):
        self.cost = cost
        self.share = share
        self.child_share = child_share
        self.conditional = conditional

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef const real* cost = &self.cost[0]
        cdef const real* share = &self.share[0]
        cdef const int32_t* slots = tile.slots
        cdef Relation parents = tile.parents, children = tile.children
        cdef bint conditional = self.conditional
        cdef vec* q = tile.scores
        cdef vec zero = splat(0), one = splat(1), two = splat(2)
        cdef vec p, c, below, yes, no, h
        cdef int i, k
        for i in reversed(range(tile.n_terms)):
            p = q[i]
            if not conditional:
                p = maximum(p / lowest(q, parents, i, one), zero)  # 0 / 0 is 0
            below = zero
            for k in range(children.start[i], children.start[i + 1]):
                below = below + absolute(q[children.terms[k]])
            c = splat(cost[slots[i]])
            yes = c * (one - p) + p * (below * splat(share[slots[i]]))
            no = (two - c) * p
            h = minimum(yes, no) * splat(self.child_share[slots[i]])
            # The sign carries the local label, which saves a second buffer.
            q[i] = bit_or(absolute(h), where(above(yes, no), splat(-0.0), zero))
        for i in range(tile.n_terms):
            h = where(above(bit_or(bit_xor(q[i], absolute(q[i])), one), zero), one, zero)
            q[i] = lowest(q, parents, i, h)
