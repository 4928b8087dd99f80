# Projects all lanes of a tile at once, as far as the result can be proved right.
#
# In the projection, a child that is too high sends its excess up the edges, and the terms
# that such flow joins form a block at their mean. A few rounds of Hildreth's (1957) method
# come near enough to that flow to show the blocks. Their means are the exact answer if
#   - in each block, some flow that only goes upwards levels the scores, and
#   - no edge between two blocks is violated.
# A block that fails either test stays in doubt. No lane's result depends on another's.

cdef enum:
    STAGES = 3
    FIRST_ROUNDS = 7  # each stage has three times those of the one before
    MOST_TURNS = 64  # between down and up, on the way from a block's first term to another
    LARGEST_BLOCK = 256  # the sum of more terms needs the scalar solver's precision


cdef struct Blocks:
    vec* flows  # by open edge, from the child to the parent
    Edges links  # a tree for each block: `end` hangs from `start`, whose own link is earlier
    Py_ssize_t room  # for links
    uint16_t* hung  # scratch, by term


cdef unsigned settle(
    Blocks* blocks, Doubt* doubt, const Tile* tile, unsigned lanes, vec* q, vec* spare
) noexcept nogil:
    """Put the means of the blocks in `q`. Returns the lanes that have any still in doubt.

    Of `lanes`, each goes on to the next stage while its doubt shrinks by a tenth.
    """
    cdef vec n_doubts = list_terms(doubt, tile.n_terms, ALL_LANES), before
    cdef int stage
    memcpy(q, tile.scores, tile.n_terms * sizeof(vec))
    memset(blocks.flows, 0, doubt.open.size * sizeof(vec))
    blocks.links.size = 0
    for stage in range(STAGES):
        lanes &= lanes_of(above(n_doubts, splat(0)))
        if not lanes:
            break
        list_edges(doubt, lanes)
        form_blocks(blocks, doubt, stage, tile.scores, q, spare)
        doubt_violations(doubt, q)
        spread_doubt(blocks.links, doubt)
        before, n_doubts = n_doubts, list_terms(doubt, tile.n_terms, ALL_LANES)
        lanes &= lanes_of(above(before * splat(0.9), n_doubts))
    return lanes_of(above(n_doubts, splat(0)))


cdef void form_blocks(
    Blocks* blocks, Doubt* doubt, int stage, const vec* p, vec* q, vec* spare
) noexcept nogil:
    """Replace the listed blocks, and doubt only the new ones that no flow levels."""
    cdef Py_ssize_t n_kept = unlink(blocks, doubt)
    cdef unsigned undone
    cdef Edges links
    cdef int i, k
    for k in range(doubt.n_terms):
        spare[doubt.terms[k]] = p[doubt.terms[k]]
    if stage:
        add_flows(blocks.flows, doubt.edges, spare)
    relax(blocks.flows, &doubt.edges, stage, spare)
    undone = span(blocks, doubt, spare) | ~doubt.chosen
    links = Edges(blocks.links.items + n_kept, blocks.links.size - n_kept)
    average(links, doubt, p, q, spare)
    for k in range(doubt.n_terms):
        i = doubt.terms[k]
        doubt.lanes[i] &= undone | lanes_of(above(spare[i], splat(LARGEST_BLOCK)))
        spare[i] = p[i] - q[i]
    add_flows(blocks.flows, doubt.edges, spare)
    doubt_reversals(links, doubt, blocks.flows, q, spare)


cdef Py_ssize_t unlink(Blocks* blocks, const Doubt* doubt) noexcept nogil:
    """Forget the listed blocks' trees, and return how many links are left."""
    cdef Edges kept = Edges(blocks.links.items, 0)
    cdef Py_ssize_t k
    cdef Edge link
    for k in range(blocks.links.size):
        link = blocks.links.items[k]
        append(&kept, link, link.lanes & ~(doubt.lanes[link.end] & doubt.chosen))
    blocks.links = kept
    return kept.size


cdef void add_flows(const vec* flows, Edges edges, vec* levels) noexcept nogil:
    cdef Py_ssize_t k
    cdef Edge edge
    for k in range(edges.size):
        edge = edges.items[k]
        levels[edge.start] += flows[edge.number]
        levels[edge.end] -= flows[edge.number]


cdef void relax(vec* flows, Edges* edges, int stage, vec* levels) noexcept nogil:
    """Even out the ends of one edge after another, then keep the `edges` that carry flow.

    A stride of 1/2 would make the ends equal. Later stages have larger blocks, which
    settle sooner with a longer one.
    """
    cdef Edges given = edges[0], flowing = Edges(edges.items, 0)
    cdef vec zero = splat(0), stride = splat(1 - 1 / (2.75 + 2 * stage)), parent, child, flow, back
    cdef Py_ssize_t k
    cdef Edge edge
    cdef int _, rounds = FIRST_ROUNDS * <int>(3 ** stage)
    for _ in range(rounds):
        for k in reversed(range(given.size)):
            edge = given.items[k]
            parent, child, flow = levels[edge.start], levels[edge.end], flows[edge.number]
            back = where(mask_of(edge.lanes), minimum((parent - child) * stride, flow), zero)
            flows[edge.number] = flow - back
            levels[edge.start], levels[edge.end] = parent - back, child + back
    for k in range(given.size):
        edge = given.items[k]
        flow = flows[edge.number] = maximum(flows[edge.number], zero)  # drops an overflow's NaN
        append(&flowing, edge, edge.lanes & lanes_of(above(flow, zero)))
    edges[0] = flowing


cdef unsigned span(Blocks* blocks, const Doubt* doubt, vec* firsts) noexcept nogil:
    """Link each block into a tree, except in the lanes returned, where that took too long.

    The number of a block's first term spreads down and up the edges in turn. A term
    hangs from the neighbour that it last heard a lower number from.
    """
    cdef Edges edges = doubt.edges
    cdef Edges links = Edges(blocks.links.items + blocks.links.size, 0)
    cdef unsigned changed = 0
    cdef Py_ssize_t k
    cdef Edge edge
    cdef int turn
    for k in range(doubt.n_terms):
        firsts[doubt.terms[k]] = splat(doubt.terms[k])
    for turn in range(MOST_TURNS):
        if blocks.links.size + links.size + edges.size >= blocks.room:
            links = latest(links, doubt, blocks.hung, 0)
        changed = 0
        if turn % 2 == 0:
            for k in range(edges.size):
                changed |= tell(edges.items[k], firsts, &links)
        else:
            for k in reversed(range(edges.size)):
                edge = edges.items[k]
                changed |= tell(Edge(edge.end, edge.start, edge.number, edge.lanes), firsts, &links)
        if not changed:
            break
    blocks.links.size += latest(links, doubt, blocks.hung, changed).size
    return changed


cdef inline unsigned tell(Edge edge, vec* firsts, Edges* links) noexcept nogil:
    cdef vec heard = firsts[edge.start], known = firsts[edge.end]
    cdef unsigned lanes = edge.lanes & lanes_of(above(known, heard))
    if lanes:
        firsts[edge.end] = where(mask_of(lanes), heard, known)
        append(links, edge, lanes)
    return lanes


cdef Edges latest(Edges links, const Doubt* doubt, uint16_t* hung, unsigned dropped) noexcept nogil:
    """Keep the last link to each term, and none in the `dropped` lanes."""
    cdef Edges kept = Edges(links.items, 0)
    cdef Py_ssize_t k
    cdef Edge* link
    for k in range(doubt.n_terms):
        hung[doubt.terms[k]] = dropped
    for k in reversed(range(links.size)):
        link = links.items + k
        link.lanes &= ~hung[link.end]
        hung[link.end] |= link.lanes
    for k in range(links.size):
        append(&kept, links.items[k], links.items[k].lanes)
    return kept


cdef inline void pass_up(Edge link, vec* values) noexcept nogil:
    cdef vec own = values[link.start]
    values[link.start] = where(mask_of(link.lanes), own + values[link.end], own)


cdef void average(Edges links, const Doubt* doubt, const vec* p, vec* q, vec* sizes) noexcept nogil:
    cdef Py_ssize_t k
    cdef Edge link
    cdef int i
    for k in range(doubt.n_terms):
        i = doubt.terms[k]
        q[i], sizes[i] = where(mask_of(doubt.lanes[i] & doubt.chosen), p[i], q[i]), splat(1)
    for k in reversed(range(links.size)):
        link = links.items[k]
        pass_up(link, q)
        pass_up(link, sizes)
    for k in range(doubt.n_terms):
        q[doubt.terms[k]] /= sizes[doubt.terms[k]]
    for k in range(links.size):
        link = links.items[k]
        q[link.end] = where(mask_of(link.lanes), q[link.start], q[link.end])


cdef void doubt_reversals(
    Edges links, Doubt* doubt, const vec* flows, const vec* q, vec* excess
) noexcept nogil:
    """Send each term's `excess` along its tree, and doubt where the flow then goes downwards."""
    cdef Py_ssize_t k
    cdef Edge link
    cdef vec flow
    cdef unsigned upwards
    for k in reversed(range(links.size)):
        link = links.items[k]
        flow = flows[link.number] + excess[link.end] * splat(2 * (link.start < link.end) - 1)
        pass_up(link, excess)
        # After an overflow, `flow - flow` is NaN, which is above nothing.
        upwards = lanes_of(above(flow + rounding(q[link.end]), flow - flow))
        doubt.lanes[link.end] |= link.lanes & ~upwards


cdef void spread_doubt(Edges links, Doubt* doubt) noexcept nogil:
    """From any term to its whole block."""
    cdef uint16_t* lanes = doubt.lanes
    cdef Py_ssize_t k
    cdef Edge link
    for k in reversed(range(links.size)):
        link = links.items[k]
        lanes[link.start] |= lanes[link.end] & link.lanes
    for k in range(links.size):
        link = links.items[k]
        lanes[link.end] |= lanes[link.start] & link.lanes
