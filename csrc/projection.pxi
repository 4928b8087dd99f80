# Least-squares projection: vector bounds, then a scalar solver on what they leave open.

cdef struct OpenEdges:
    # The edges that can bind in some lane, in order of child, and the lanes they can in.
    int32_t* parents
    int32_t* children
    uint16_t* lanes
    uint16_t* term_lanes
    int32_t* members  # one lane's terms on such edges
    int32_t* places  # the inverse of `members`
    PyObject* pool


cdef inline double logit(double p) noexcept nogil:
    p = min(max(p, 1e-7), 1 - 1e-7)
    return log(p / (1 - p))


cdef void label(vec* scores, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        scores[i] = where(above(scores[i], splat(0.5)), splat(1), splat(0))


cdef class Project(Step):
    """Replace the scores by the nearest consistent ones under `weights`.

    The answer lies between the top-down minimum `lo` and the bottom-up maximum `hi`,
    so an edge with lo[parent] >= hi[child] never binds. Few edges of real scores are
    left after that.

    Unless `exact`, GPAV solves what is left. With `logits`, those are what is
    projected, and with `labels` too, only their sign is wanted.
    """

    cdef const double[::1] weights
    cdef bint exact, logits, labels

    def __init__(self, const double[::1] weights, bint exact, bint logits, bint labels):
        self.n_spare = 2
        self.weights = weights
        self.exact, self.logits, self.labels = exact, logits, labels

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef Py_ssize_t n_terms = len(plan.slots) + 1, n_edges = len(plan.parents.indices) + 1
        cdef OpenEdges* edges = <OpenEdges*>allocate(arena, sizeof(OpenEdges))
        pool = Pool(n_terms, n_edges)
        arena.append(pool)
        edges.pool = <PyObject*>pool
        edges.parents = <int32_t*>allocate(arena, n_edges * sizeof(int32_t))
        edges.children = <int32_t*>allocate(arena, n_edges * sizeof(int32_t))
        edges.lanes = <uint16_t*>allocate(arena, n_edges * sizeof(uint16_t))
        edges.term_lanes = <uint16_t*>allocate(arena, n_terms * sizeof(uint16_t))
        edges.members = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        edges.places = <int32_t*>allocate(arena, n_terms * sizeof(int32_t))
        return edges

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef OpenEdges* edges = <OpenEdges*>tile.scratch
        cdef Relation parents = tile.parents
        cdef vec* lo = tile.spare
        cdef vec* hi = tile.spare + tile.n_terms
        cdef unsigned lanes, open_lanes = 0
        cdef int child, parent, k, lane, n_edges = 0
        bottom_up(tile, tile.scores, hi)
        set_absent(tile, INFINITY)
        top_down(tile, tile.scores, lo)
        if self.labels:
            label(tile.spare, 2 * tile.n_terms)
        memset(edges.term_lanes, 0, tile.n_terms * sizeof(uint16_t))
        for child in range(tile.n_terms):
            for k in range(parents.start[child], parents.start[child + 1]):
                parent = parents.terms[k]
                lanes = lanes_of(above(hi[child], lo[parent]))
                edges.parents[n_edges] = parent
                edges.children[n_edges] = child
                edges.lanes[n_edges] = lanes
                n_edges += lanes != 0
                edges.term_lanes[parent] |= lanes
                edges.term_lanes[child] |= lanes
                open_lanes |= lanes
        for lane in range(tile.n_proteins):
            if open_lanes >> lane & 1:
                self.solve(tile, <Pool>edges.pool, n_edges, lane)
        if self.labels:
            label(tile.scores, tile.n_terms)
        # Means that should tie can differ in their last bit.
        top_down(tile, tile.scores, tile.scores)

    cdef void solve(self, Tile* tile, Pool pool, int n_edges, int lane) noexcept nogil:
        cdef OpenEdges edges = (<OpenEdges*>tile.scratch)[0]
        cdef Problem* problem = &pool.problem
        cdef real* scores = <real*>tile.scores + lane
        cdef real* lo = <real*>tile.spare + lane
        cdef real* hi = lo + tile.n_terms * LANES
        cdef double value
        cdef int i, k, n = 0, m = 0
        for i in range(tile.n_terms):
            edges.members[n] = i
            n += edges.term_lanes[i] >> lane & 1
        for k in range(n):
            i = edges.members[k]
            edges.places[i] = k
            if tile.stored and not tile.stored[i] >> lane & 1:
                value, problem.weight[k] = hi[i * LANES], 0
            else:
                value, problem.weight[k] = scores[i * LANES], self.weights[tile.slots[i]]
            problem.score[k] = logit(value) if self.logits else value
            problem.floor[k] = logit(lo[i * LANES]) if self.logits else lo[i * LANES]
        for k in range(n_edges):
            problem.child[m] = k
            m += edges.lanes[k] >> lane & 1
        for k in range(m):
            problem.parent[k] = edges.places[edges.parents[problem.child[k]]]
            problem.child[k] = edges.places[edges.children[problem.child[k]]]
        problem.n_terms, problem.n_edges = n, m
        if self.exact:
            pool.project()
        else:
            pool.approximate()
        for k in range(n):
            i, value = edges.members[k] * LANES, problem.value[k]
            if value != problem.score[k] and problem.weight[k] > 0:
                if self.logits:
                    value = <double>(value > 0) if self.labels else 1 / (1 + exp(-value))
                scores[i] = min(max(<real>value, lo[i]), hi[i])
