# The active set of a tile's projection: the terms whose value is not yet known to be optimal.
#
# Each lane of a vector is one protein, so a set of proteins is a bit mask of lanes.
# Uses `Tile` from tile.pxi.

cdef struct Edge:
    int32_t start  # the parent term; in a spanning tree, the term nearer to the tree's root
    int32_t end
    int32_t index  # its position among the candidate edges
    uint32_t lanes  # the proteins that it applies to


cdef struct Edges:
    Edge* items
    Py_ssize_t size


cdef struct ActiveSet:
    Edges candidates  # the edges whose constraint can be active, in order of child
    uint16_t* unresolved  # for each term, the lanes in which it is unresolved
    # The last results of `list_edges` and `list_terms`. They cover at least `listed_lanes`.
    unsigned listed_lanes
    Edges edges
    int32_t* terms
    int n_terms


cdef inline void append(Edges* edges, Edge edge, unsigned lanes) noexcept nogil:
    """Add `edge` for these `lanes`, if there are any."""
    edges.items[edges.size] = Edge(edge.start, edge.end, edge.index, lanes)
    edges.size += lanes != 0


cdef inline void mark_unresolved(ActiveSet* active, Edge edge, unsigned lanes) noexcept nogil:
    """Mark both ends of `edge` as unresolved in `lanes`."""
    active.unresolved[edge.start] |= lanes
    active.unresolved[edge.end] |= lanes


cdef inline unsigned both_unresolved(const ActiveSet* active, Edge edge) noexcept nogil:
    return active.unresolved[edge.start] & active.unresolved[edge.end]


cdef inline vec rounding_error(vec x) noexcept nogil:
    """How far a mean of a few scores may be from `x` by rounding alone."""
    return absolute(x) * splat(2.0 ** -22 if sizeof(real) == 4 else 2.0 ** -51)


cdef void mark_all_unresolved(ActiveSet* active, unsigned lanes) noexcept nogil:
    """Mark the ends of every candidate edge as unresolved in `lanes`."""
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(active.candidates.size):
        edge = active.candidates.items[k]
        mark_unresolved(active, edge, edge.lanes & lanes)


cdef void find_candidates(
    ActiveSet* active, const Tile* tile, const vec* lo, const vec* hi
) noexcept nogil:
    """List the edges that a solution between `lo` and `hi` can violate, and mark their ends."""
    cdef Relation parents = tile.parents
    cdef Edges found = Edges(active.candidates.items, 0)
    cdef unsigned used = (1 << tile.n_proteins) - 1
    cdef int parent, child, k
    for child in range(tile.n_terms):
        for k in range(parents.start[child], parents.start[child + 1]):
            parent = parents.terms[k]
            append(
                &found,
                Edge(parent, child, found.size, 0),
                lanes_of(above(hi[child], lo[parent])) & used,
            )
    active.candidates = found
    memset(active.unresolved, 0, tile.n_terms * sizeof(uint16_t))
    mark_all_unresolved(active, used)


cdef unsigned mark_violations(ActiveSet* active, const vec* q) noexcept nogil:
    """Mark the ends of the edges that `q` violates. Returns the lanes with any new mark."""
    cdef unsigned lanes, found = 0
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(active.candidates.size):
        edge = active.candidates.items[k]
        lanes = lanes_of(above(q[edge.end] - q[edge.start], rounding_error(q[edge.end])))
        lanes &= edge.lanes
        if lanes:
            found |= lanes & ~both_unresolved(active, edge)
            mark_unresolved(active, edge, lanes)
    return found


cdef vec list_terms(ActiveSet* active, int n_terms, unsigned lanes) noexcept nogil:
    """List the terms that are unresolved in any of `lanes`, and return each lane's count."""
    cdef vec count = splat(0)
    cdef int i, n = 0
    for i in range(n_terms):
        active.terms[n] = i
        n += (active.unresolved[i] & lanes) != 0
    for i in range(n):
        count += where(mask_of(active.unresolved[active.terms[i]] & lanes), splat(1), splat(0))
    active.n_terms = n
    return count


cdef void list_edges(ActiveSet* active, unsigned lanes) noexcept nogil:
    """List the candidate edges whose two ends are unresolved in any of `lanes`."""
    cdef Edges found = Edges(active.edges.items, 0)
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(active.candidates.size):
        edge = active.candidates.items[k]
        append(&found, edge, edge.lanes & lanes & both_unresolved(active, edge))
    active.listed_lanes, active.edges = lanes, found
