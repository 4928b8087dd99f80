# What steps and drivers share.

cdef struct Tile:
    # Terms are in topological order, and those from n_inner on have no children.
    int n_terms
    int n_inner
    Relation parents
    Relation children
    const int32_t* slots  # each term's place in the plan, for per-term parameters

    int64_t first_protein
    int n_proteins  # the lanes in use
    vec* scores
    vec* spare  # n_terms vectors for each spare buffer that a step asked for
    void* scratch  # what the running step's `scratch` made for this thread


cdef class Step:
    """One pass over a tile. A step never changes, so all threads share it."""

    cdef int n_spare

    cdef void* scratch(self, plan, list arena) except? NULL:
        """Make one thread's working memory, owned by `arena`."""
        return NULL

    cdef void run(self, Tile* tile) noexcept nogil:
        pass


cdef class Driver:
    """One thread's memory for running `steps` on the terms of `plan`."""

    cdef Tile tile
    cdef list arena
    cdef int n_steps
    cdef PyObject** steps
    cdef void** scratches

    def __init__(self, plan, steps):
        cdef Step step
        cdef int k, n_spare = 0
        cdef const int32_t[::1] slots = plan.slots
        self.arena = [plan, tuple(steps)]
        self.n_steps = len(steps)
        self.steps = <PyObject**>allocate(self.arena, self.n_steps * sizeof(void*))
        self.scratches = <void**>allocate(self.arena, self.n_steps * sizeof(void*))
        for k, step in enumerate(steps):
            self.steps[k] = <PyObject*>step
            self.scratches[k] = step.scratch(plan, self.arena)
            n_spare = max(n_spare, step.n_spare)
        self.tile.n_terms = slots.shape[0]
        self.tile.n_inner = plan.n_inner
        self.tile.parents = borrow(plan.parents)
        self.tile.children = borrow(plan.children)
        self.tile.slots = &slots[0]
        self.tile.spare = <vec*>allocate(self.arena, n_spare * slots.shape[0] * sizeof(vec))

    @cython.final
    cdef void run_steps(self) noexcept nogil:
        cdef int k
        for k in range(self.n_steps):
            self.tile.scratch = self.scratches[k]
            (<Step>self.steps[k]).run(&self.tile)
