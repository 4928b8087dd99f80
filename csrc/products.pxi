# Steps that multiply over a term's ancestors or descendants, each counted once.

cdef class And(Step):
    """The product over the term and its ancestors."""

    def __init__(self):
        self.needs_ancestors = True

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Relation ancestors = tile.ancestors
        cdef vec* q = tile.scores
        cdef vec product
        cdef int i, k
        set_absent(tile, 1)
        for i in reversed(range(tile.n_terms)):
            product = splat(1)
            for k in range(ancestors.start[i], ancestors.start[i + 1]):
                product = product * q[ancestors.terms[k]]
            q[i] = q[i] * product


cdef class Or(Step):
    """One minus the product of 1 - p over the term and its descendants.

    It gathers the odds that some descendant holds, which stay accurate both for
    tiny scores and for products near 0.
    """

    def __init__(self):
        self.needs_ancestors = True
        self.n_spare = 1

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Relation ancestors = tile.ancestors
        cdef vec* q = tile.scores
        cdef vec* below = tile.spare
        cdef vec one = splat(1), certain = splat(1e30), odds, growth
        cdef int i, k
        set_absent(tile, 0)
        memset(below, 0, tile.n_inner * sizeof(vec))
        for i in reversed(range(tile.n_terms)):
            odds = minimum(q[i] / (one - q[i]), certain)
            growth = one + odds
            for k in range(ancestors.start[i], ancestors.start[i + 1]):
                below[ancestors.terms[k]] = below[ancestors.terms[k]] * growth + odds
        for i in range(tile.n_inner):
            odds = minimum(below[i], certain)
            q[i] = q[i] + (one - q[i]) * (odds / (one + odds))
