# The part of a tile's projection that is not settled yet.

cdef struct Edge:
    int32_t start  # the parent, except in a link of a tree
    int32_t end
    int32_t number  # among the open edges
    uint32_t lanes


cdef struct Edges:
    Edge* items
    Py_ssize_t size


cdef struct Doubt:
    Edges open  # the edges that can bind, in order of child
    uint16_t* lanes  # by term
    # What was last listed, for the `chosen` lanes at least:
    unsigned chosen
    Edges edges
    int32_t* terms
    int n_terms


cdef inline void append(Edges* edges, Edge edge, unsigned lanes) noexcept nogil:
    """Add `edge` for these `lanes`, if there are any."""
    edges.items[edges.size] = Edge(edge.start, edge.end, edge.number, lanes)
    edges.size += lanes != 0


cdef inline void doubt_ends(Doubt* doubt, Edge edge, unsigned lanes) noexcept nogil:
    doubt.lanes[edge.start] |= lanes
    doubt.lanes[edge.end] |= lanes


cdef inline unsigned both_doubted(const Doubt* doubt, Edge edge) noexcept nogil:
    return doubt.lanes[edge.start] & doubt.lanes[edge.end]


cdef inline vec rounding(vec x) noexcept nogil:
    """How far a mean of a few scores may be from `x` by rounding alone."""
    return absolute(x) * splat(2.0 ** -22 if sizeof(real) == 4 else 2.0 ** -51)


cdef void doubt_all(Doubt* doubt, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(doubt.open.size):
        doubt_ends(doubt, doubt.open.items[k], doubt.open.items[k].lanes & lanes)


cdef void open_edges(Doubt* doubt, const Tile* tile, const vec* lo, const vec* hi) noexcept nogil:
    """List the edges that can bind between these bounds, and doubt their ends."""
    cdef Relation parents = tile.parents
    cdef Edges found = Edges(doubt.open.items, 0)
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
    doubt.open = found
    memset(doubt.lanes, 0, tile.n_terms * sizeof(uint16_t))
    doubt_all(doubt, used)


cdef unsigned doubt_violations(Doubt* doubt, const vec* q) noexcept nogil:
    """Doubt the ends of the edges that `q` violates. Returns the lanes with any new doubt."""
    cdef unsigned lanes, found = 0
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(doubt.open.size):
        edge = doubt.open.items[k]
        lanes = edge.lanes & lanes_of(above(q[edge.end] - q[edge.start], rounding(q[edge.end])))
        if lanes:
            found |= lanes & ~both_doubted(doubt, edge)
            doubt_ends(doubt, edge, lanes)
    return found


cdef vec list_terms(Doubt* doubt, int n_terms, unsigned lanes) noexcept nogil:
    """List the terms that any of `lanes` has in doubt, and return how many each lane has."""
    cdef vec count = splat(0)
    cdef int i, n = 0
    for i in range(n_terms):
        doubt.terms[n] = i
        n += (doubt.lanes[i] & lanes) != 0
    for i in range(n):
        count += where(mask_of(doubt.lanes[doubt.terms[i]] & lanes), splat(1), splat(0))
    doubt.n_terms = n
    return count


cdef void list_edges(Doubt* doubt, unsigned lanes) noexcept nogil:
    """List the open edges whose ends any of `lanes` has in doubt."""
    cdef Edges found = Edges(doubt.edges.items, 0)
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(doubt.open.size):
        edge = doubt.open.items[k]
        append(&found, edge, edge.lanes & lanes & both_doubted(doubt, edge))
    doubt.chosen, doubt.edges = lanes, found
