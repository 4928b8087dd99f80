# Least-squares projection: vector steps first, then a scalar solver on what they leave open.

cdef enum:
    ATTEMPTS = 4  # of the scalar solver on the blocks in doubt, before it gets all terms


cdef struct Projection:
    Doubt doubt
    Blocks blocks
    int32_t* members  # the terms that one lane has in doubt
    int32_t* places  # the inverse of `members`
    PyObject* pool


cdef inline double logit(double p) noexcept nogil:
    p = min(max(p, 1e-7), 1 - 1e-7)
    return log(p / (1 - p))


cdef void label(vec* scores, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        scores[i] = where(above(scores[i], splat(0.5)), splat(1), splat(0))


cdef unsigned fully_scored(const Tile* tile, Edges edges) noexcept nogil:
    """The lanes in which none of `edges` has an absent end, which would weigh nothing."""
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

    Unless `exact`, GPAV solves what is left. With `logits`, those are what is
    projected, and with `labels` too, only their sign is wanted.
    """

    cdef const double[::1] weights
    cdef bint exact, logits, labels, relaxes

    def __init__(self, weights, bint exact, bint logits, bint labels):
        self.n_spare = 2
        self.weights = weights
        self.exact, self.logits, self.labels = exact, logits, labels
        self.relaxes = exact and not logits and weights.min() == weights.max()

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef Py_ssize_t n_terms = len(plan.slots) + 1, n_edges = len(plan.parents.indices) + 1
        cdef Projection* memory = <Projection*>allocate(arena, sizeof(Projection))
        pool = Pool(n_terms, n_edges)
        arena.append(pool)
        memory.pool = <PyObject*>pool
        memory.members = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        memory.places = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        memory.doubt.open.items = <Edge*>allocate(arena, n_edges * sizeof(Edge))
        memory.doubt.edges.items = <Edge*>allocate(arena, n_edges * sizeof(Edge))
        memory.doubt.lanes = <uint16_t*>allocate(arena, n_terms * sizeof(uint16_t))
        memory.doubt.terms = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        if self.relaxes:
            memory.blocks.flows = <vec*>allocate(arena, n_edges * sizeof(vec))
            memory.blocks.hung = <uint16_t*>allocate(arena, n_terms * sizeof(uint16_t))
            memory.blocks.room = LANES * n_terms + n_edges
            memory.blocks.links.items = <Edge*>allocate(arena, memory.blocks.room * sizeof(Edge))
        return memory

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Doubt* doubt = &(<Projection*>tile.scratch).doubt
        cdef vec* lo = tile.spare
        cdef vec* hi = tile.spare + tile.n_terms
        bottom_up(tile, tile.scores, hi)
        set_absent(tile, INFINITY)
        top_down(tile, tile.scores, lo)
        if self.labels:
            label(tile.spare, 2 * tile.n_terms)
        open_edges(doubt, tile, lo, hi)
        if self.relaxes:
            self.solve_together(tile, lo, hi)
        else:
            self.solve_apart(tile, lo, hi)

    cdef void solve_together(self, Tile* tile, vec* q, vec* spare) noexcept nogil:
        """Settle what vectors can, and give the scalar solver only the blocks left in doubt."""
        cdef Doubt* doubt = &(<Projection*>tile.scratch).doubt
        cdef Blocks* blocks = &(<Projection*>tile.scratch).blocks
        cdef unsigned lanes = settle(blocks, doubt, tile, fully_scored(tile, doubt.open), q, spare)
        cdef int attempts = 0
        while lanes:
            if attempts == ATTEMPTS:
                doubt_all(doubt, lanes)
            self.solve_lanes(tile, lanes, q)
            lanes = doubt_violations(doubt, q)
            spread_doubt(blocks.links, doubt)
            attempts += 1
        # Means that should tie can differ in their last bits.
        top_down(tile, q, tile.scores)

    cdef void solve_apart(self, Tile* tile, const vec* lo, const vec* hi) noexcept nogil:
        cdef vec* q = tile.scores
        cdef int i
        self.solve_lanes(tile, ALL_LANES, q)
        for i in range(tile.n_terms):
            q[i] = minimum(maximum(q[i], lo[i]), hi[i])
        if self.labels:
            label(q, tile.n_terms)
        top_down(tile, q, q)

    cdef void solve_lanes(self, Tile* tile, unsigned lanes, vec* q) noexcept nogil:
        cdef Projection* memory = <Projection*>tile.scratch
        cdef int lane
        list_terms(&memory.doubt, tile.n_terms, lanes)
        list_edges(&memory.doubt, lanes)
        for lane in range(tile.n_proteins):
            if lanes >> lane & 1:
                self.solve(tile, <Pool>memory.pool, lane, <real*>q + lane)

    cdef void solve(self, Tile* tile, Pool pool, int lane, real* results) noexcept nogil:
        """Project the terms that `lane` has in doubt, respecting the edges among them."""
        cdef Projection memory = (<Projection*>tile.scratch)[0]
        cdef const Edge* edges = memory.doubt.edges.items
        cdef Problem* problem = &pool.problem
        cdef const real* scores = <real*>tile.scores + lane
        cdef double value
        cdef int i, k, n = 0, m = 0
        for k in range(memory.doubt.n_terms):
            i = memory.members[n] = memory.doubt.terms[k]
            n += memory.doubt.lanes[i] >> lane & 1
        for k in range(n):
            i = memory.members[k]
            memory.places[i] = k
            value = scores[i * LANES]
            problem.score[k] = logit(value) if self.logits else value
            problem.weight[k] = self.weights[tile.slots[i]] * (value != INFINITY)
        for k in range(memory.doubt.edges.size):
            problem.child[m] = k
            m += edges[k].lanes >> lane & 1
        for k in range(m):
            problem.parent[k] = memory.places[edges[problem.child[k]].start]
            problem.child[k] = memory.places[edges[problem.child[k]].end]
        problem.n_terms, problem.n_edges = n, m
        pool.solve(self.exact)
        for k in range(n):
            i, value = memory.members[k] * LANES, problem.value[k]
            if value == problem.score[k] or problem.weight[k] == 0:
                value = scores[i]
            elif self.logits:
                value = <double>(value > 0) if self.labels else 1 / (1 + exp(-value))
            results[i] = value
