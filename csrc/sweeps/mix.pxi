# A weighted mean of several methods' results.
#
# Uses `Tile`, `Step` and `Chain` from tile.pxi, and `fill_absent` from absent_terms.pxi.

cdef struct MixMemory:
    vec* original
    vec* total
    void* members


cdef class Mix(Step):
    """Run each member's steps on the same scores, and add up the results.

    `weights` has a row for each slot, which sums to 1, and a column for each member.
    """

    cdef Chain members
    cdef const double[:, ::1] weights

    def __init__(self, members, const double[:, ::1] weights):
        self.members = Chain(map(Chain, members))
        self.weights = weights
        self.n_spare = self.members.n_spare
        self.needs_lineage = self.members.needs_lineage
        self.needs_descendants = self.members.needs_descendants

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef MixMemory* memory = <MixMemory*>allocate(arena, sizeof(MixMemory))
        memory.original = <vec*>allocate(arena, len(plan.slots) * sizeof(vec))
        memory.total = <vec*>allocate(arena, len(plan.slots) * sizeof(vec))
        memory.members = self.members.scratch(plan, arena)
        return memory

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef MixMemory memory = (<MixMemory*>tile.scratch)[0]
        cdef vec* q = tile.scores
        cdef int i, member
        memcpy(memory.original, q, tile.n_terms * sizeof(vec))
        memset(memory.total, 0, tile.n_terms * sizeof(vec))
        for member in range(self.members.n_steps):
            self.members.run_one(member, tile, memory.members)
            fill_absent(tile)
            for i in range(tile.n_terms):
                memory.total[i] += q[i] * splat(self.weights[tile.slots[i], member])
                q[i] = memory.original[i]
        for i in range(tile.n_terms):
            q[i] = minimum(memory.total[i], splat(1))
