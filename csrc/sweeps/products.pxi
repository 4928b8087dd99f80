# Steps that multiply over a term's ancestors or descendants, each counted once.
#
# Most of a term's ancestors are those of its last parent, so that parent's product
# stands for them, and only the rest of its lineage is visited.

cdef inline vec chance_of_either(vec chance, vec other) noexcept nogil:
    return chance + other * (splat(1) - chance)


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
        cdef vec* aside = tile.spare  # from the descendants that no line of last parents brings
        cdef vec line
        cdef int i, k, last, n_inner = tile.n_inner
        set_absent(tile, 0)
        memset(aside, 0, n_inner * sizeof(vec))
        for i in reversed(range(tile.n_terms)):
            line, last = q[i], lineage.start[i + 1] - 1
            if last >= lineage.start[i]:
                q[lineage.terms[last]] = chance_of_either(q[lineage.terms[last]], line)
                for k in range(lineage.start[i], last):
                    aside[lineage.terms[k]] = chance_of_either(aside[lineage.terms[k]], line)
            if i < n_inner:
                # Mending the rounding upwards leaves each leaf exactly as it came.
                q[i] = highest(q, tile.children, i, chance_of_either(line, aside[i]))
