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


cdef class Project(Step):
    """Replace the scores by the nearest consistent ones under `weights`.

    The answer lies between the top-down minimum `lo` and the bottom-up maximum `hi`,
    so an edge with lo[parent] >= hi[child] never binds. Few edges of real scores are
    left after that.
    """

    cdef const double[::1] weights

    def __init__(self, const double[::1] weights):
        self.n_spare = 2
        self.weights = weights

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
        top_down(tile, tile.scores, lo)
        bottom_up(tile, tile.scores, hi)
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
        # Means that should tie can differ in their last bit.
        top_down(tile, tile.scores, tile.scores)

    cdef void solve(self, Tile* tile, Pool pool, int n_edges, int lane) noexcept nogil:
        cdef OpenEdges edges = (<OpenEdges*>tile.scratch)[0]
        cdef Problem* problem = &pool.problem
        cdef real* scores = <real*>tile.scores + lane
        cdef int i, k, n = 0, m = 0
        for i in range(tile.n_terms):
            edges.members[n] = i
            n += edges.term_lanes[i] >> lane & 1
        for k in range(n):
            i = edges.members[k]
            edges.places[i] = k
            problem.score[k] = scores[i * LANES]
            problem.weight[k] = self.weights[tile.slots[i]]
        for k in range(n_edges):
            problem.child[m] = k
            m += edges.lanes[k] >> lane & 1
        for k in range(m):
            problem.parent[k] = edges.places[edges.parents[problem.child[k]]]
            problem.child[k] = edges.places[edges.children[problem.child[k]]]
        problem.n_terms, problem.n_edges = n, m
        pool.project()
        for k in range(n):
            scores[edges.members[k] * LANES] = <real>problem.value[k]
