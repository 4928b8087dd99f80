# The exact projection of any group of terms, by splitting it at its mean with minimum cuts.
#
# A term above the group's mean has an excess, and a term below it has a deficit. Excess flows
# up the edges to the deficits. Once the flow is maximal, the terms that can still reach a
# deficit end below the mean, and the rest at or above it. No flow crosses that cut, so each
# side keeps its flow as a warm start for its own split.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from isotonic_problem cimport Problem


cdef enum:
    FAR = 1 << 29  # the label of a term that cannot reach a deficit
    OUTSIDE = 1 << 30  # the label of every term that is not in the group at hand


cdef struct Arc:
    double capacity  # infinite towards a parent; towards a child, the flow from it
    int32_t head
    int32_t reverse


cdef struct Node:
    double excess
    double level  # the mean that `excess` is measured against
    int32_t first_arc
    int32_t current_arc


cdef struct Network:
    Node* nodes  # one more than there are terms
    Arc* arcs
    int32_t* label  # a lower bound on the distance to a deficit
    int32_t* queue
    int32_t* pending  # where the groups still to be divided start


cdef inline void build_network(Network net, Problem problem) noexcept nogil:
    """Lay out the arcs of `problem`, with no flow."""
    cdef Node* nodes = net.nodes
    cdef int i, edge, up, down, n_arcs = 0
    for i in range(problem.n_terms + 1):
        nodes[i] = Node(0, problem.score[i], 0, 0)
        net.label[i] = OUTSIDE
    for edge in range(problem.n_edges):
        nodes[problem.parent[edge]].first_arc += 1
        nodes[problem.child[edge]].first_arc += 1
    for i in range(problem.n_terms + 1):
        n_arcs += nodes[i].first_arc
        nodes[i].first_arc = n_arcs
    for edge in reversed(range(problem.n_edges)):
        nodes[problem.child[edge]].first_arc -= 1
        nodes[problem.parent[edge]].first_arc -= 1
        up, down = nodes[problem.child[edge]].first_arc, nodes[problem.parent[edge]].first_arc
        net.arcs[up] = Arc(INFINITY, problem.parent[edge], down)
        net.arcs[down] = Arc(0, problem.child[edge], up)


cdef inline int label_distances(Network net, const int32_t* group, int size) noexcept nogil:
    """Label each term with its distance to a deficit. Queue and count those that reach one."""
    cdef int32_t* label = net.label
    cdef int i, k, a, head = 0, tail = 0
    cdef bint reached
    for k in range(size):
        i = group[k]
        reached = net.nodes[i].excess < 0
        label[i] = 0 if reached else FAR
        net.queue[tail] = i
        tail += reached
    while head < tail < size:
        i = net.queue[head]
        head += 1
        for a in range(net.nodes[i].first_arc, net.nodes[i + 1].first_arc):
            k = net.arcs[a].head
            reached = (label[k] == FAR) & (net.arcs[net.arcs[a].reverse].capacity > 0)
            label[k] += reached * (label[i] + 1 - FAR)
            net.queue[tail] = k
            tail += reached
    return tail


cdef inline bint push_relabel(Network net, int n_reached) noexcept nogil:
    """Push and relabel until the labels are stale. False if there was nothing to push."""
    cdef Node* nodes = net.nodes
    cdef int32_t* label = net.label
    cdef int32_t* ring = net.queue + n_reached
    cdef Arc* arc
    cdef double amount, head_excess
    cdef int i, k, a, stop, nearest, head = 0, tail = 0, relabels = n_reached
    for k in reversed(range(n_reached)):
        i = net.queue[k]
        nodes[i].current_arc = nodes[i].first_arc
        ring[tail] = i
        tail += nodes[i].excess > 0
    if not tail:
        return False
    while head != tail and relabels > 0:
        i = ring[head]
        head = 0 if head == n_reached else head + 1
        a, stop = nodes[i].current_arc, nodes[i + 1].first_arc
        while True:
            if a == stop:
                relabels -= 1
                nearest = FAR
                for a in range(nodes[i].first_arc, stop):
                    arc = net.arcs + a
                    nearest = min(nearest, label[arc.head] | FAR * (arc.capacity <= 0))
                a = nodes[i].first_arc
                if nearest >= n_reached:
                    label[i] = FAR
                    break
                label[i] = nearest + 1
            arc = net.arcs + a
            if (label[arc.head] == label[i] - 1) & (arc.capacity > 0):
                head_excess = nodes[arc.head].excess
                amount = min(nodes[i].excess, arc.capacity)
                # A deficit gets only what it lacks: the next arc may lead to one too.
                amount = min(amount, -head_excess if head_excess < 0 else INFINITY)
                ring[tail] = arc.head
                tail += head_excess == 0
                tail *= tail <= n_reached
                arc.capacity -= amount
                net.arcs[arc.reverse].capacity += amount
                nodes[arc.head].excess = head_excess + amount
                nodes[i].excess -= amount
                if nodes[i].excess == 0:
                    break
            a += 1
        nodes[i].current_arc = a
    return True


cdef inline int separate(
    Network net, int32_t* terms, int start, int stop, int n_pending
) noexcept nogil:
    """Reorder terms[start:stop] by the connected components of each side of the cut.

    Each component becomes a pending group. Returns the new number of those.
    """
    cdef int32_t* label = net.label
    cdef int32_t* found = net.queue - start
    cdef int i, j, k, a, side, joins, head = start, tail = start
    for k in range(start, stop):
        label[terms[k]] = label[terms[k]] == FAR
    for k in range(start, stop):
        side = label[terms[k]]
        if side == OUTSIDE:
            continue
        net.pending[n_pending] = tail
        n_pending += 1
        found[tail] = terms[k]
        label[terms[k]] = OUTSIDE
        tail += 1
        while head < tail:
            i = found[head]
            head += 1
            for a in range(net.nodes[i].first_arc, net.nodes[i + 1].first_arc):
                j = net.arcs[a].head
                joins = label[j] == side
                label[j] = OUTSIDE if joins else label[j]
                found[tail] = j
                tail += joins
    for k in range(start, stop):
        terms[k] = found[k]
    return n_pending


cdef inline void divide(Network net, Problem problem, int32_t* terms, int stop) noexcept nogil:
    """Project `terms[:stop]`, respecting the edges among them alone."""
    cdef int i, k, start, size, n_reached, n_pending = 1
    cdef double total, weight_sum, least, most, mean
    net.pending[0] = 0
    while n_pending:
        n_pending -= 1
        start = net.pending[n_pending]
        size = stop - start
        total = weight_sum = 0
        least, most = INFINITY, -INFINITY
        for k in range(start, stop):
            i = terms[k]
            total += problem.weight[i] * problem.score[i]
            weight_sum += problem.weight[i]
            least, most = min(least, problem.score[i]), max(most, problem.score[i])
        if weight_sum == 0:
            mean = net.nodes[terms[start]].level
        elif least == most:
            mean = least
        else:
            mean = total / weight_sum
            for k in range(start, stop):
                i = terms[k]
                net.nodes[i].excess += problem.weight[i] * (net.nodes[i].level - mean)
                net.nodes[i].level = mean
            n_reached = label_distances(net, terms + start, size)
            while push_relabel(net, n_reached):
                n_reached = label_distances(net, terms + start, size)
            if 0 < n_reached < size:
                n_pending = separate(net, terms, start, stop, n_pending)
                continue
        for k in range(start, stop):
            i = terms[k]
            problem.value[i] = mean
            problem.block[i] = terms[start]
            net.label[i] = OUTSIDE
        stop = start
