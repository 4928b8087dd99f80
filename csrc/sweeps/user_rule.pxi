# The step that calls a user's compiled function.
#
# Uses `Tile` and `Step` from tile.pxi, and `fill_absent` and `or_highest_child` from
# absent_terms.pxi.

ctypedef bint (*Rule)(
    real* scores,  # IN, OUT: one term, n_lanes proteins
    const real* related,  # n_related x n_lanes
    const int32_t* levels,  # n_related
    int n_related,
    int n_lanes,
    unsigned lanes,  # those to compute
) noexcept nogil


cdef class UserRule(Step):
    """Replace each term's score by a function of it and of its `related` terms' results.

    `compiled` has the `address` of a `Rule` that returns false if it fails. It sees
    all related terms of the plan, with 0 for those that a sparse tile lacks.
    """

    cdef Rule rule
    cdef Relation related
    cdef const int32_t[::1] depths
    cdef bint upwards
    cdef int max_related
    cdef object keep_alive

    def __init__(self, compiled, related, const int32_t[::1] depths, bint upwards):
        self.keep_alive = compiled, related
        self.rule = <Rule><uintptr_t>compiled.address
        self.related = borrow(related)
        self.max_related = related.counts.max()
        self.depths = depths
        self.upwards = upwards

    cdef void* scratch(self, plan, list arena) except? NULL:
        return allocate(arena, self.max_related * (sizeof(vec) + sizeof(int32_t)))

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef vec* q = tile.scores
        cdef vec* gathered = <vec*>tile.scratch
        cdef int32_t* levels = <int32_t*>(gathered + self.max_related)
        cdef const int32_t* related
        cdef unsigned lanes = (1 << tile.n_proteins) - 1
        cdef int visited, i, j, k, slot, n
        if not self.upwards:
            fill_absent(tile)
        for visited in range(tile.n_terms):
            i = tile.n_terms - 1 - visited if self.upwards else visited
            slot = tile.slots[i]
            related = self.related.terms + self.related.start[slot]
            n = self.related.start[slot + 1] - self.related.start[slot]
            for k in range(n):
                j = tile.positions[related[k]]
                gathered[k] = q[j] if j >= 0 else splat(0)
                levels[k] = abs(self.depths[related[k]] - self.depths[slot])
            if tile.reached:
                lanes = tile.stored[i] if tile.stored and self.upwards else tile.reached[i]
            if n and not self.rule(<real*>(q + i), <real*>gathered, levels, n, LANES, lanes):
                tile.failed_slot = slot
                return
            if self.upwards:
                q[i] = or_highest_child(tile, i, q[i])
