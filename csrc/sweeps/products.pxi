# Steps that multiply over a term's ancestors or descendants, each counted once.
#
# Most of a term's ancestors are also those of its last parent. So that parent's product is
# reused, and only the remaining ancestors are visited. The plan's `lineage` lists those, and
# then the last parent.
#
# Uses `Tile` and `Step` from tile.pxi, `lowest` and `highest` from bounds.pxi, and
# `set_absent` from absent_terms.pxi.

cdef inline vec noisy_or(vec p, vec other) noexcept nogil:
    return p + other * (splat(1) - p)


cdef class And(Step):
    """The product over the term and its ancestors."""

    def __init__(self):
        self.needs_lineage = True
        self.n_spare = 1

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Relation lineage = tile.lineage, parents = tile.parents
        cdef vec* q = tile.scores
        cdef vec* p = tile.spare
        cdef vec product
        cdef int i, k, last
        set_absent(tile, 1)
        memcpy(p, q, tile.n_inner * sizeof(vec))
        for i in range(tile.n_terms):
            last = lineage.start[i + 1] - 1
            if last >= lineage.start[i]:
                product = q[i] * q[lineage.terms[last]]
                for k in range(lineage.start[i], last):
                    product = product * p[lineage.terms[k]]
                # Rounding can leave a product above that of another parent.
                q[i] = lowest(q, parents, i, product)


cdef class Or(Step):
    """One minus the product of 1 - p over the term and its descendants."""

    def __init__(self):
        self.needs_lineage = True
        self.n_spare = 1

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Relation lineage = tile.lineage
        cdef vec* q = tile.scores
        cdef vec* others = tile.spare  # from the descendants outside the tree of last parents
        cdef vec subtree
        cdef int i, k, last, n_inner = tile.n_inner
        set_absent(tile, 0)
        memset(others, 0, n_inner * sizeof(vec))
        for i in reversed(range(tile.n_terms)):
            subtree, last = q[i], lineage.start[i + 1] - 1
            if last >= lineage.start[i]:
                q[lineage.terms[last]] = noisy_or(q[lineage.terms[last]], subtree)
                for k in range(lineage.start[i], last):
                    others[lineage.terms[k]] = noisy_or(others[lineage.terms[k]], subtree)
            if i < n_inner:
                # Rounding errors are corrected by raising parents, so leaves stay unchanged.
                q[i] = highest(q, tile.children, i, noisy_or(subtree, others[i]))
