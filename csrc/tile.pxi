# What steps and drivers share.

cdef struct Tile:
    # Terms are in topological order, and those from n_inner on have no children.
    int n_terms
    int n_inner
    Relation parents
    Relation children
    Relation ancestors  # only if a step asked for them
    Relation descendants  # likewise
    const int32_t* slots  # each term's place in the plan, for per-term parameters
    const int32_t* places  # the inverse of `slots`; -1 for a term that the tile lacks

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
    cdef bint needs_ancestors
    cdef bint needs_descendants

    cdef void* scratch(self, plan, list arena) except? NULL:
        """Make one thread's working memory, owned by `arena`."""
        return NULL

    cdef void run(self, Tile* tile) noexcept nogil:
        pass


cdef class Driver:
    """One thread's memory for running `steps` on the terms of `plan`."""

    cdef Tile tile
    cdef object plan
    cdef list arena
    cdef int n_steps
    cdef PyObject** steps
    cdef void** scratches

    def __init__(self, plan, steps):
        cdef Step step
        cdef int k, n_spare = 0
        cdef const int32_t[::1] slots = plan.slots
        self.plan = plan
        self.arena = [tuple(steps)]
        self.n_steps = len(steps)
        self.steps = <PyObject**>allocate(self.arena, self.n_steps * sizeof(void*))
        self.scratches = <void**>allocate(self.arena, self.n_steps * sizeof(void*))
        for k, step in enumerate(steps):
            self.steps[k] = <PyObject*>step
            self.scratches[k] = step.scratch(plan, self.arena)
            n_spare = max(n_spare, step.n_spare)
            if step.needs_ancestors or step.needs_descendants:
                self.tile.ancestors = borrow(plan.ancestors)
            if step.needs_descendants:
                self.tile.descendants = borrow(plan.descendants)
        self.tile.n_terms = slots.shape[0]
        self.tile.n_inner = plan.n_inner
        self.tile.parents = borrow(plan.parents)
        self.tile.children = borrow(plan.children)
        self.tile.slots = self.tile.places = &slots[0]
        self.tile.failed_slot = -1
        self.tile.spare = <vec*>allocate(self.arena, n_spare * slots.shape[0] * sizeof(vec))

    @cython.final
    cdef void run_steps(self) noexcept nogil:
        cdef int k
        for k in range(self.n_steps):
            self.tile.scratch = self.scratches[k]
            (<Step>self.steps[k]).run(&self.tile)

    @cython.final
    cdef raise_failure(self):
        if self.tile.failed_slot >= 0:
            from hierfast.errors import InputError

            term = self.plan.columns[self.plan.slot_columns[self.tile.failed_slot]]
            raise InputError(
                f"At term {term}, the rule raised an error or gave no number from 0 to 1. "
                "Look for a mean of nothing, a division by zero or an index out of range."
            )
