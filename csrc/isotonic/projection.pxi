# The least-squares projection: vector steps first, then a scalar solver for what they leave.
#
# Uses `Tile`, `Step` and `ALL_LANES` from tile.pxi, `top_down` and `bottom_up` from bounds.pxi,
# `set_absent` from absent_terms.pxi, `ActiveSet` and its functions from active_set.pxi, and
# `Blocks`, `solve_blocks` and `mark_whole_blocks` from relaxation.pxi.

cdef enum:
    MAX_ATTEMPTS = 4  # of the scalar solver on the unresolved blocks, before it gets all terms


cdef struct Projection:
    ActiveSet active
    Blocks blocks
    int32_t* members  # the unresolved terms of one lane
    int32_t* positions  # the inverse of `members`
    PyObject* pool


cdef inline double logit(double p) noexcept nogil:
    p = min(max(p, 1e-7), 1 - 1e-7)
    return log(p / (1 - p))


cdef void binarise(vec* scores, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        scores[i] = where(above(scores[i], splat(0.5)), splat(1), splat(0))


cdef unsigned fully_scored(const Tile* tile, Edges edges) noexcept nogil:
    """The lanes in which no edge ends at an absent term. Such a term has weight 0."""
    cdef unsigned lanes = ALL_LANES
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(edges.size if tile.stored else 0):
        edge = edges.items[k]
        lanes &= ~edge.lanes | (tile.stored[edge.start] & tile.stored[edge.end])
    return lanes


cdef class Project(Step):
    """Replace the scores by the nearest consistent ones under `weights`.

    The answer lies between the top-down minimum `lo` and the bottom-up maximum `hi`,
    so an edge with lo[parent] >= hi[child] never binds. Few edges of real scores are
    left after that.

    Unless `exact`, GPAV approximates what is left. With `logits`, the logits of the
    scores are projected. With `labels` too, the result is 1 where they are positive, else 0.
    """

    cdef const double[::1] weights
    cdef bint exact, logits, labels, use_relaxation

    def __init__(self, weights, bint exact, bint logits, bint labels):
        self.n_spare = 2
        self.weights = weights
        self.exact, self.logits, self.labels = exact, logits, labels
        self.use_relaxation = exact and not logits and weights.min() == weights.max()

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef Py_ssize_t n_terms = len(plan.slots) + 1, n_edges = len(plan.parents.indices) + 1
        cdef Projection* memory = <Projection*>allocate(arena, sizeof(Projection))
        pool = Pool(n_terms, n_edges)
        arena.append(pool)
        memory.pool = <PyObject*>pool
        memory.members = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        memory.positions = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        memory.active.candidates.items = <Edge*>allocate(arena, n_edges * sizeof(Edge))
        memory.active.edges.items = <Edge*>allocate(arena, n_edges * sizeof(Edge))
        memory.active.unresolved = <uint16_t*>allocate(arena, n_terms * sizeof(uint16_t))
        memory.active.terms = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        if self.use_relaxation:
            memory.blocks.flows = <vec*>allocate(arena, n_edges * sizeof(vec))
            memory.blocks.has_parent = <uint16_t*>allocate(arena, n_terms * sizeof(uint16_t))
            memory.blocks.capacity = LANES * n_terms + n_edges
            memory.blocks.links.items = <Edge*>allocate(
                arena, memory.blocks.capacity * sizeof(Edge)
            )
        return memory

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef ActiveSet* active = &(<Projection*>tile.scratch).active
        cdef vec* lo = tile.spare
        cdef vec* hi = tile.spare + tile.n_terms
        bottom_up(tile, tile.scores, hi)
        set_absent(tile, INFINITY)
        top_down(tile, tile.scores, lo)
        if self.labels:
            binarise(tile.spare, 2 * tile.n_terms)
        find_candidates(active, tile, lo, hi)
        if self.use_relaxation:
            self.solve_relaxed(tile, lo, hi)
        else:
            self.solve_scalar(tile, lo, hi)

    cdef void solve_relaxed(self, Tile* tile, vec* q, vec* spare) noexcept nogil:
        """Solve all lanes by relaxation, and give the scalar solver only the unresolved blocks."""
        cdef ActiveSet* active = &(<Projection*>tile.scratch).active
        cdef Blocks* blocks = &(<Projection*>tile.scratch).blocks
        cdef unsigned lanes = fully_scored(tile, active.candidates)
        cdef int attempts = 0
        lanes = solve_blocks(blocks, active, tile, lanes, q, spare)
        while lanes:
            if attempts == MAX_ATTEMPTS:
                mark_all_unresolved(active, lanes)
            self.solve_lanes(tile, lanes, q)
            lanes = mark_violations(active, q)
            mark_whole_blocks(blocks.links, active)
            attempts += 1
        # Means that should tie can differ in their last bits.
        top_down(tile, q, tile.scores)

    cdef void solve_scalar(self, Tile* tile, const vec* lo, const vec* hi) noexcept nogil:
        """Solve each lane with the scalar solver, and clamp the result to its bounds."""
        cdef vec* q = tile.scores
        cdef int i
        self.solve_lanes(tile, ALL_LANES, q)
        for i in range(tile.n_terms):
            q[i] = minimum(maximum(q[i], lo[i]), hi[i])
        if self.labels:
            binarise(q, tile.n_terms)
        top_down(tile, q, q)

    cdef void solve_lanes(self, Tile* tile, unsigned lanes, vec* q) noexcept nogil:
        cdef Projection* memory = <Projection*>tile.scratch
        cdef int lane
        list_terms(&memory.active, tile.n_terms, lanes)
        list_edges(&memory.active, lanes)
        for lane in range(tile.n_proteins):
            if lanes >> lane & 1:
                self.solve(tile, <Pool>memory.pool, lane, <real*>q + lane)

    cdef void solve(self, Tile* tile, Pool pool, int lane, real* results) noexcept nogil:
        """Project the unresolved terms of `lane`, subject to the edges among them."""
        cdef Projection memory = (<Projection*>tile.scratch)[0]
        cdef const Edge* edges = memory.active.edges.items
        cdef Problem* problem = &pool.problem
        cdef const real* scores = <real*>tile.scores + lane
        cdef double value
        cdef int i, k, n = 0, m = 0
        for k in range(memory.active.n_terms):
            i = memory.members[n] = memory.active.terms[k]
            n += memory.active.unresolved[i] >> lane & 1
        for k in range(n):
            i = memory.members[k]
            memory.positions[i] = k
            value = scores[i * LANES]
            problem.score[k] = logit(value) if self.logits else value
            problem.weight[k] = self.weights[tile.slots[i]] * (value != INFINITY)
        for k in range(memory.active.edges.size):
            problem.child[m] = k
            m += edges[k].lanes >> lane & 1
        for k in range(m):
            problem.parent[k] = memory.positions[edges[problem.child[k]].start]
            problem.child[k] = memory.positions[edges[problem.child[k]].end]
        problem.n_terms, problem.n_edges = n, m
        pool.solve(self.exact)
        for k in range(n):
            i, value = memory.members[k] * LANES, problem.value[k]
            if value == problem.score[k] or problem.weight[k] == 0:
                value = scores[i]
            elif self.logits:
                value = <double>(value > 0) if self.labels else 1 / (1 + exp(-value))
            results[i] = value
