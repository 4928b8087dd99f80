# Belief propagation (Pearl, 1988) in networks of leaky OR nodes.
#
# A node is on if any of its inputs is, and otherwise with the odds of its leak. Messages
# are odds, so a round takes no logarithm. A message must leave out what its receiver
# sent, and does so by joining a prefix with a suffix: dividing that out of the total
# would fail wherever the total has saturated.
#
# Uses `Tile` and `Step` from tile.pxi, and `fill_absent` from absent_terms.pxi.

cdef enum:
    UNDAMPED_ROUNDS = 8  # most proteins converge in these, and damping would only slow them


cdef struct Nodes:
    # Node i takes the edges from first_input[i] to first_input[i + 1], and sends on `outputs`.
    const int32_t* terms
    const double* leaks
    const int32_t* first_input
    Relation outputs


cdef struct Messages:
    vec* ratios  # by term: how much likelier its score is if its nodes are on
    vec* beliefs  # by node of one network
    vec* forward  # by edge of that network: the odds that its source is on
    vec* backward  # by edge: the likelihood ratio for its source, of all that lies beyond
    vec* prefixes  # by input of one node


cdef inline vec clamp_odds(vec odds) noexcept nogil:
    """Clamp `odds` to a range in which the product of two is still a normal number."""
    cdef double limit = 1e18 if sizeof(real) == 4 else 1e150
    return minimum(maximum(odds, splat(1 / limit)), splat(limit))


cdef inline vec or_odds(vec odds, vec other) noexcept nogil:
    """The odds that at least one of two independent events happens."""
    return clamp_odds(odds + other + odds * other)


cdef inline vec log_ratio(vec score, const double* curve) noexcept nogil:
    """The log-likelihood ratio of `score`: the fitted evidence `curve` at its logit."""
    cdef vec least = splat(1e-7), zero = splat(0)
    cdef vec x = logarithm(maximum(score, least) / maximum(splat(1) - score, least))
    cdef vec inside = minimum(maximum(x, splat(curve[0])), splat(curve[1]))
    cdef vec u = inside - splat(curve[2]), beyond = x - inside
    cdef vec tail = where(above(beyond, zero), splat(curve[7]), splat(curve[6]))
    cdef vec value = splat(curve[3]) + u * (splat(curve[4]) + u * splat(curve[5])) + beyond * tail
    return minimum(maximum(value, splat(-16)), splat(16))


cdef vec send_forward(
    Nodes nodes, Messages messages, int start, int stop, bint negated, mask running
) noexcept nogil:
    """Send the forward messages, and update the beliefs of the `running` lanes.

    Returns each lane's largest change of belief.
    """
    cdef vec* forward = messages.forward - nodes.first_input[start]
    cdef vec* backward = messages.backward - nodes.first_input[start]
    cdef vec* beliefs = messages.beliefs - start
    cdef vec one = splat(1), change = splat(0), odds, suffix, belief
    cdef int i, k, edge
    for i in range(start, stop):
        odds = splat(nodes.leaks[i])
        for edge in range(nodes.first_input[i], nodes.first_input[i + 1]):
            odds = or_odds(odds, forward[edge])
        odds = clamp_odds(odds * messages.ratios[nodes.terms[i]])
        for k in range(nodes.outputs.start[i], nodes.outputs.start[i + 1]):
            edge = nodes.outputs.terms[k]
            forward[edge] = odds
            odds = clamp_odds(odds * backward[edge])
        suffix = one
        for k in reversed(range(nodes.outputs.start[i] + 1, nodes.outputs.start[i + 1])):
            suffix = clamp_odds(suffix * backward[nodes.outputs.terms[k]])
            edge = nodes.outputs.terms[k - 1]
            forward[edge] = clamp_odds(forward[edge] * suffix)
        belief = where(running, (one if negated else odds) / (one + odds), beliefs[i])
        change = maximum(change, absolute(belief - beliefs[i]))
        beliefs[i] = belief
    return change


cdef void send_backward(
    Nodes nodes, Messages messages, int start, int stop, bint damped
) noexcept nogil:
    """Send the backward messages. If `damped`, take the geometric mean of the old and the new."""
    cdef vec* forward = messages.forward - nodes.first_input[start]
    cdef vec* backward = messages.backward - nodes.first_input[start]
    cdef vec one = splat(1), ratio, odds, suffix, message
    cdef int i, k, edge, first, last
    for i in reversed(range(start, stop)):
        first, last = nodes.first_input[i], nodes.first_input[i + 1]
        if first == last:
            continue
        ratio = messages.ratios[nodes.terms[i]]
        for k in range(nodes.outputs.start[i], nodes.outputs.start[i + 1]):
            ratio = clamp_odds(ratio * backward[nodes.outputs.terms[k]])
        odds = splat(nodes.leaks[i])
        for edge in range(first, last):
            messages.prefixes[edge - first] = odds
            odds = or_odds(odds, forward[edge])
        suffix = splat(0)
        for edge in reversed(range(first, last)):
            odds = or_odds(messages.prefixes[edge - first], suffix)  # on without this input
            message = ratio * (one + odds) / (one + ratio * odds)
            backward[edge] = square_root(message * backward[edge]) if damped else message
            suffix = or_odds(suffix, forward[edge])


cdef class PassMessages(Step):
    """Replace each score by its term's posterior probability under a `LabelPrior`.

    `evidence` has a curve for each of the network's terms, and `slots` says where
    their scores are; -1 marks an unobserved term. `record` has a row for each protein:
    the most rounds that any network took, and the largest last change of a network that
    did not converge.
    """

    cdef object network
    cdef Nodes nodes
    cdef const int32_t[::1] starts
    cdef const uint8_t[::1] answers
    cdef bint negated
    cdef const double[:, ::1] evidence
    cdef const int32_t[::1] slots
    cdef int max_rounds
    cdef real tolerance
    cdef double[:, ::1] record

    def __init__(self, network, evidence, slots, int max_rounds, real tolerance, record):
        cdef const int32_t[::1] terms = network.terms, first_input = network.first_input
        cdef const double[::1] leaks = network.leaks
        self.network = network
        self.nodes = Nodes(&terms[0], &leaks[0], &first_input[0], borrow(network.outputs))
        self.starts, self.answers, self.negated = network.starts, network.answers, network.negated
        self.evidence, self.slots, self.record = evidence, slots, record
        self.max_rounds, self.tolerance = max_rounds, tolerance

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef Messages* messages = <Messages*>allocate(arena, sizeof(Messages))
        cdef const int32_t* first_input = self.nodes.first_input
        cdef Py_ssize_t k, n_nodes = 0, n_edges = 0
        for k in range(self.starts.shape[0] - 1):
            n_nodes = max(n_nodes, self.starts[k + 1] - self.starts[k])
            n_edges = max(n_edges, first_input[self.starts[k + 1]] - first_input[self.starts[k]])
        messages.ratios = <vec*>allocate(arena, self.slots.shape[0] * sizeof(vec))
        messages.beliefs = <vec*>allocate_zeros(arena, n_nodes * sizeof(vec))
        messages.forward = <vec*>allocate(arena, n_edges * sizeof(vec))
        messages.backward = <vec*>allocate(arena, n_edges * sizeof(vec))
        messages.prefixes = <vec*>allocate(arena, n_nodes * sizeof(vec))
        return messages

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Messages messages = (<Messages*>tile.scratch)[0]
        cdef vec zero = splat(0), sign = splat(-1 if self.negated else 1), score, belief
        cdef int term, position, k, i, start
        for term in range(self.slots.shape[0]):
            messages.ratios[term] = splat(1)
            if self.slots[term] >= 0:
                position = tile.positions[self.slots[term]]
                score = tile.scores[position] if position >= 0 else zero
                messages.ratios[term] = exponential(
                    sign * log_ratio(score, &self.evidence[term, 0])
                )
        for k in range(self.starts.shape[0] - 1):
            start = self.starts[k]
            self.converge(tile, messages, start, self.starts[k + 1])
            for i in range(start, self.starts[k + 1]):
                term = self.nodes.terms[i]
                if self.answers[i] and self.slots[term] >= 0:
                    position, belief = tile.positions[self.slots[term]], messages.beliefs[i - start]
                    if not tile.reached:
                        tile.scores[position] = belief
                    elif position >= 0:
                        tile.scores[position] = where(mask_of(tile.reached[position]), belief, zero)
        fill_absent(tile)

    cdef void converge(
        self, const Tile* tile, Messages messages, int start, int stop
    ) noexcept nogil:
        """Iterate the network of the nodes from `start` to `stop`, until each lane converges."""
        cdef Nodes nodes = self.nodes
        cdef unsigned running = (1 << tile.n_proteins) - 1
        cdef vec zero = splat(0), rounds = zero, change = zero
        cdef int k, n_edges = nodes.first_input[stop] - nodes.first_input[start]
        cdef bint has_loops = n_edges >= stop - start  # a network is connected
        for k in range(n_edges):
            messages.backward[k] = splat(1)
        send_forward(nodes, messages, start, stop, self.negated, mask_of(running))
        for k in range(self.max_rounds):
            send_backward(nodes, messages, start, stop, has_loops and k >= UNDAMPED_ROUNDS)
            change = send_forward(nodes, messages, start, stop, self.negated, mask_of(running))
            rounds = where(mask_of(running), splat(k + 1), rounds)
            running &= lanes_of(above(change, splat(self.tolerance)))
            if not running:
                break
        if self.record is not None:
            self.record_max(tile, 0, rounds)
            self.record_max(tile, 1, where(mask_of(running), change, zero))

    cdef void record_max(self, const Tile* tile, int column, vec values) noexcept nogil:
        cdef real[LANES] lanes
        cdef double* entry
        cdef int lane
        store(lanes, values)
        for lane in range(tile.n_proteins):
            entry = &self.record[tile.first_protein + lane, column]
            entry[0] = max(entry[0], lanes[lane])
