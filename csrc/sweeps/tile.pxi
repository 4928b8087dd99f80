# The tile, and the base classes of steps and drivers. Uses nothing from the other includes.

cdef enum:
    ALL_LANES = 0xffff


cdef struct Tile:
    # Terms are in topological order, and those from n_inner on have no children.
    int n_terms
    int n_inner
    Relation parents
    Relation children
    Relation lineage  # the plan's `lineage`; set only if a step needs it
    Relation descendants  # set only if a step needs it
    const int32_t* slots  # each term's index in the plan, for per-term parameters
    const int32_t* positions  # the inverse of `slots`; -1 for a term that the tile lacks

    int64_t first_protein
    int n_proteins  # the lanes in use
    vec* scores
    uint16_t* stored  # the lanes with a score, for each term; NULL if absent means 0
    uint16_t* reached  # the lanes with a score at or below each term; NULL if dense
    vec* spare  # n_terms vectors for each spare buffer that a step asked for
    void* scratch  # what the running step's `scratch` made for this thread
    int failed_slot  # where a user's rule failed, or -1


cdef class Step:
    """One pass over a tile. A step never changes, so all threads share it."""

    cdef int n_spare
    cdef bint needs_lineage
    cdef bint needs_descendants

    cdef void* scratch(self, plan, list arena) except? NULL:
        """Make one thread's working memory, owned by `arena`."""
        return NULL

    cdef void run(self, Tile* tile) noexcept nogil:
        pass


@cython.final
cdef class Chain(Step):
    """Several steps in turn."""

    cdef tuple owned
    cdef int n_steps
    cdef PyObject** steps

    def __init__(self, steps):
        cdef Step step
        self.owned = tuple(steps)
        self.n_steps = len(self.owned)
        self.steps = PySequence_Fast_ITEMS(self.owned)
        for step in self.owned:
            self.n_spare = max(self.n_spare, step.n_spare)
            self.needs_lineage |= step.needs_lineage
            self.needs_descendants |= step.needs_descendants

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef void** scratches = <void**>allocate(arena, self.n_steps * sizeof(void*))
        cdef int k
        for k in range(self.n_steps):
            scratches[k] = (<Step>self.steps[k]).scratch(plan, arena)
        return scratches

    cdef void run_one(self, int k, Tile* tile, void* scratches) noexcept nogil:
        tile.scratch = (<void**>scratches)[k]
        (<Step>self.steps[k]).run(tile)

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef void* scratches = tile.scratch
        cdef int k
        for k in range(self.n_steps):
            self.run_one(k, tile, scratches)


cdef class Driver:
    """One thread's memory for running `steps` on the terms of `plan`."""

    cdef Tile tile
    cdef object plan
    cdef list arena
    cdef Chain chain
    cdef void* scratch

    def __init__(self, plan, steps):
        cdef const int32_t[::1] slots = plan.slots
        cdef Chain chain = Chain(steps)
        self.plan = plan
        self.arena = []
        self.chain = chain
        self.scratch = chain.scratch(plan, self.arena)
        if chain.needs_lineage:
            self.tile.lineage = borrow(plan.lineage)
        if chain.needs_descendants:
            self.tile.descendants = borrow(plan.descendants)
        self.tile.n_terms = slots.shape[0]
        self.tile.n_inner = plan.n_inner
        self.tile.parents = borrow(plan.parents)
        self.tile.children = borrow(plan.children)
        self.tile.slots = self.tile.positions = &slots[0]
        self.tile.failed_slot = -1
        self.tile.spare = <vec*>allocate(self.arena, chain.n_spare * slots.shape[0] * sizeof(vec))

    @cython.final
    cdef void run_steps(self) noexcept nogil:
        self.tile.scratch = self.scratch
        self.chain.run(&self.tile)

    @cython.final
    cdef raise_failure(self):
        if self.tile.failed_slot >= 0:
            from hierfast.errors import InputError

            term = self.plan.columns[self.plan.slot_columns[self.tile.failed_slot]]
            raise InputError(
                f"At term {term}, the rule raised an error or gave no number from 0 to 1. "
                "Look for a mean of nothing, a division by zero or an index out of range."
            )
