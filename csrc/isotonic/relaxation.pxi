# Projects all lanes of a tile at once, and keeps the blocks that it can prove optimal.
#
# In the dual problem, a child that scores too high sends its excess up the edges as a flow.
# The terms that this flow connects form a block, and all take the block's mean. A few rounds
# of Hildreth's (1957) method approximate the flow well enough to reveal the blocks. Their
# means are the exact solution if
#   - within each block, a flow from children to parents alone can equalise the scores, and
#   - no edge between two blocks is violated.
# A block that fails either test stays unresolved. No lane's result depends on another's.
#
# Uses `Tile` and `ALL_LANES` from tile.pxi, and `ActiveSet`, `Edge`, `Edges` and their
# functions from active_set.pxi.

cdef enum:
    STAGES = 3
    FIRST_ROUNDS = 7  # each stage has three times as many rounds as the one before
    MAX_PASSES = 64  # over the edges, alternately down and up, to build the spanning trees
    MAX_BLOCK_SIZE = 256  # a sum of more terms needs the scalar solver's double precision


cdef struct Blocks:
    vec* flows  # for each candidate edge, the flow from the child to the parent
    # A spanning tree of each block. A link's `start` is the tree parent of its `end`, and the
    # link to a term comes before the links from it.
    Edges links
    Py_ssize_t capacity  # of `links`
    uint16_t* has_parent  # scratch: for each term, the lanes in which it has a tree parent


cdef unsigned solve_blocks(
    Blocks* blocks, ActiveSet* active, const Tile* tile, unsigned lanes, vec* q, vec* spare
) noexcept nogil:
    """Put the means of the blocks in `q`. Returns the lanes that still have unresolved terms.

    Each of `lanes` goes on to the next stage only if the last one resolved over a tenth of
    its unresolved terms.
    """
    cdef vec n_active = list_terms(active, tile.n_terms, ALL_LANES), before
    cdef int stage
    memcpy(q, tile.scores, tile.n_terms * sizeof(vec))
    memset(blocks.flows, 0, active.candidates.size * sizeof(vec))
    blocks.links.size = 0
    for stage in range(STAGES):
        lanes &= lanes_of(above(n_active, splat(0)))
        if not lanes:
            break
        list_edges(active, lanes)
        form_blocks(blocks, active, stage, tile.scores, q, spare)
        mark_violations(active, q)
        mark_whole_blocks(blocks.links, active)
        before, n_active = n_active, list_terms(active, tile.n_terms, ALL_LANES)
        lanes &= lanes_of(above(before * splat(0.9), n_active))
    return lanes_of(above(n_active, splat(0)))


cdef void form_blocks(
    Blocks* blocks, ActiveSet* active, int stage, const vec* p, vec* q, vec* spare
) noexcept nogil:
    """Regroup the listed terms into blocks. Those that fail the flow test stay unresolved."""
    cdef Py_ssize_t n_kept = drop_trees(blocks, active)
    cdef unsigned skipped
    cdef Edges links
    cdef int i, k
    for k in range(active.n_terms):
        spare[active.terms[k]] = p[active.terms[k]]
    if stage:
        add_flows(blocks.flows, active.edges, spare)
    relax(blocks.flows, &active.edges, stage, spare)
    skipped = build_trees(blocks, active, spare) | ~active.listed_lanes
    links = Edges(blocks.links.items + n_kept, blocks.links.size - n_kept)
    set_means(links, active, p, q, spare)
    for k in range(active.n_terms):
        i = active.terms[k]
        active.unresolved[i] &= skipped | lanes_of(above(spare[i], splat(MAX_BLOCK_SIZE)))
        spare[i] = p[i] - q[i]
    add_flows(blocks.flows, active.edges, spare)
    mark_negative_flows(links, active, blocks.flows, q, spare)


cdef Py_ssize_t drop_trees(Blocks* blocks, const ActiveSet* active) noexcept nogil:
    """Remove the spanning trees of the listed blocks, and return how many links are left."""
    cdef Edges kept = Edges(blocks.links.items, 0)
    cdef Py_ssize_t k
    cdef Edge link
    for k in range(blocks.links.size):
        link = blocks.links.items[k]
        append(&kept, link, link.lanes & ~(active.unresolved[link.end] & active.listed_lanes))
    blocks.links = kept
    return kept.size


cdef void add_flows(const vec* flows, Edges edges, vec* values) noexcept nogil:
    """Move each edge's flow from its child's value to its parent's."""
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(edges.size):
        edge = edges.items[k]
        values[edge.start] += flows[edge.index]
        values[edge.end] -= flows[edge.index]


cdef void relax(vec* flows, Edges* edges, int stage, vec* values) noexcept nogil:
    """Run one stage's rounds of Hildreth's method, then keep the `edges` that carry flow.

    A step of 1/2 would make the two ends of an edge equal. Later stages have larger blocks,
    which converge sooner with a longer step (over-relaxation).
    """
    cdef Edges given = edges[0], flowing = Edges(edges.items, 0)
    cdef vec zero = splat(0), step = splat(1 - 1 / (2.75 + 2 * stage)), parent, child, flow, back
    cdef Py_ssize_t k
    cdef Edge edge
    cdef int _, rounds = FIRST_ROUNDS * <int>(3 ** stage)
    for _ in range(rounds):
        for k in reversed(range(given.size)):
            edge = given.items[k]
            parent, child, flow = values[edge.start], values[edge.end], flows[edge.index]
            back = where(mask_of(edge.lanes), minimum((parent - child) * step, flow), zero)
            flows[edge.index] = flow - back
            values[edge.start], values[edge.end] = parent - back, child + back
    for k in range(given.size):
        edge = given.items[k]
        # The maximum also replaces the NaN of an overflow with 0.
        flow = flows[edge.index] = maximum(flows[edge.index], zero)
        append(&flowing, edge, edge.lanes & lanes_of(above(flow, zero)))
    edges[0] = flowing


cdef unsigned build_trees(Blocks* blocks, const ActiveSet* active, vec* labels) noexcept nogil:
    """Build a spanning tree of each block. Returns the lanes where MAX_PASSES were too few.

    This is label propagation: each term starts with its own index as its label, and takes any
    lower label of a neighbour. The last neighbour to lower it becomes its tree parent.
    """
    cdef Edges edges = active.edges
    cdef Edges links = Edges(blocks.links.items + blocks.links.size, 0)
    cdef unsigned changed = 0
    cdef Py_ssize_t k
    cdef Edge edge
    cdef int n_passes
    for k in range(active.n_terms):
        labels[active.terms[k]] = splat(active.terms[k])
    for n_passes in range(MAX_PASSES):
        if blocks.links.size + links.size + edges.size >= blocks.capacity:
            links = keep_last_links(links, active, blocks.has_parent, 0)
        changed = 0
        if n_passes % 2 == 0:
            for k in range(edges.size):
                changed |= propagate_label(edges.items[k], labels, &links)
        else:
            for k in reversed(range(edges.size)):
                edge = edges.items[k]
                edge = Edge(edge.end, edge.start, edge.index, edge.lanes)
                changed |= propagate_label(edge, labels, &links)
        if not changed:
            break
    blocks.links.size += keep_last_links(links, active, blocks.has_parent, changed).size
    return changed


cdef inline unsigned propagate_label(Edge edge, vec* labels, Edges* links) noexcept nogil:
    """Where the label of `edge.start` is lower, give it to `edge.end` and record the link."""
    cdef vec offered = labels[edge.start], current = labels[edge.end]
    cdef unsigned lanes = edge.lanes & lanes_of(above(current, offered))
    if lanes:
        labels[edge.end] = where(mask_of(lanes), offered, current)
        append(links, edge, lanes)
    return lanes


cdef Edges keep_last_links(
    Edges links, const ActiveSet* active, uint16_t* has_parent, unsigned dropped
) noexcept nogil:
    """Keep the last link to each term, and none in the `dropped` lanes."""
    cdef Edges kept = Edges(links.items, 0)
    cdef Py_ssize_t k
    cdef Edge* link
    for k in range(active.n_terms):
        has_parent[active.terms[k]] = dropped
    for k in reversed(range(links.size)):
        link = links.items + k
        link.lanes &= ~has_parent[link.end]
        has_parent[link.end] |= link.lanes
    for k in range(links.size):
        append(&kept, links.items[k], links.items[k].lanes)
    return kept


cdef inline void add_to_parent(Edge link, vec* values) noexcept nogil:
    cdef vec own = values[link.start]
    values[link.start] = where(mask_of(link.lanes), own + values[link.end], own)


cdef void set_means(
    Edges links, const ActiveSet* active, const vec* p, vec* q, vec* sizes
) noexcept nogil:
    """Set `q` to each listed block's mean of `p`. A tree's root gets its size in `sizes`."""
    cdef Py_ssize_t k
    cdef Edge link
    cdef int i
    for k in range(active.n_terms):
        i = active.terms[k]
        q[i] = where(mask_of(active.unresolved[i] & active.listed_lanes), p[i], q[i])
        sizes[i] = splat(1)
    for k in reversed(range(links.size)):
        link = links.items[k]
        add_to_parent(link, q)
        add_to_parent(link, sizes)
    for k in range(active.n_terms):
        q[active.terms[k]] /= sizes[active.terms[k]]
    for k in range(links.size):
        link = links.items[k]
        q[link.end] = where(mask_of(link.lanes), q[link.start], q[link.end])


cdef void mark_negative_flows(
    Edges links, ActiveSet* active, const vec* flows, const vec* q, vec* excess
) noexcept nogil:
    """Route each term's `excess` along its tree, and mark where a flow then turns negative."""
    cdef Py_ssize_t k
    cdef Edge link
    cdef vec flow
    cdef unsigned upwards
    for k in reversed(range(links.size)):
        link = links.items[k]
        flow = flows[link.index] + excess[link.end] * splat(2 * (link.start < link.end) - 1)
        add_to_parent(link, excess)
        # `flow - flow` is 0, or NaN after an overflow, which then fails the comparison.
        upwards = lanes_of(above(flow + rounding_error(q[link.end]), flow - flow))
        active.unresolved[link.end] |= link.lanes & ~upwards


cdef void mark_whole_blocks(Edges links, ActiveSet* active) noexcept nogil:
    """Mark every term of a block as unresolved if any of its terms is."""
    cdef uint16_t* lanes = active.unresolved
    cdef Py_ssize_t k
    cdef Edge link
    for k in reversed(range(links.size)):
        link = links.items[k]
        lanes[link.start] |= lanes[link.end] & link.lanes
    for k in range(links.size):
        link = links.items[k]
        lanes[link.end] |= lanes[link.start] & link.lanes
