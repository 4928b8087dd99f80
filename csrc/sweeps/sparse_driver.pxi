# The driver for sparse matrices.
#
# A tile holds only the terms that its proteins store, and their ancestors, in the
# plan's order. So the steps are those of the dense driver, and add in the same order.
#
# Uses `Tile` and `Driver` from tile.pxi, and `fill_absent` from absent_terms.pxi.

cdef struct Frontier:
    # The slots that are still to be visited, and the lanes that have reached them.
    uint64_t* marks  # a bit for each slot
    uint8_t* used  # whether each word of `marks` may have any
    uint16_t* lanes


cdef inline void mark(Frontier frontier, int slot, unsigned lanes) noexcept nogil:
    frontier.lanes[slot] |= lanes
    frontier.marks[slot >> 6] |= 1ULL << (slot & 63)
    frontier.used[slot >> 6] = 1


cdef Relation new_relation(list arena, Py_ssize_t n_terms, Py_ssize_t n_pairs) except *:
    cdef int32_t* start = <int32_t*>allocate(arena, (n_terms + 2 + n_pairs) * sizeof(int32_t))
    return Relation(start, start + n_terms + 2)


@cython.final
cdef class SparseDriver(Driver):
    """Runs steps on CSR matrices whose columns are those of the plan.

    With `unscored`, an ancestor that is not stored only passes on constraints;
    without, it scores 0.
    """

    cdef Tile full  # the graph of the plan
    cdef Relation all_ancestors, ancestors  # of the plan and of the tile, to find descendants
    cdef const int32_t[::1] column_terms
    cdef const int32_t[::1] slot_columns
    cdef Frontier frontier
    cdef int32_t* slots
    cdef int32_t* positions
    cdef uint16_t* stored
    cdef uint16_t* reached
    cdef bint unscored

    def __init__(self, plan, steps, bint unscored):
        Driver.__init__(self, plan, steps)
        cdef Py_ssize_t n = self.tile.n_terms
        cdef list arena = self.arena
        self.full = self.tile
        self.column_terms = plan.column_terms
        self.slot_columns = plan.slot_columns
        self.unscored = unscored
        self.frontier.marks = <uint64_t*>allocate_zeros(arena, n // 8 + 8)
        self.frontier.used = <uint8_t*>allocate_zeros(arena, n // 64 + 64)
        self.frontier.lanes = <uint16_t*>allocate_zeros(arena, n * sizeof(uint16_t))
        self.slots = <int32_t*>allocate(arena, n * sizeof(int32_t))
        self.tile.positions = self.positions = <int32_t*>allocate(arena, n * sizeof(int32_t))
        memset(self.positions, -1, n * sizeof(int32_t))
        self.stored = <uint16_t*>allocate(arena, n * sizeof(uint16_t))
        self.reached = <uint16_t*>allocate(arena, n * sizeof(uint16_t))
        self.tile.scores = <vec*>allocate(arena, n * sizeof(vec))
        self.tile.stored = self.stored if unscored else NULL
        self.tile.parents = new_relation(arena, n, self.full.parents.start[n])
        self.tile.children = new_relation(arena, n, self.full.parents.start[n])
        if self.chain.needs_lineage:
            self.tile.lineage = new_relation(arena, n, self.full.lineage.start[n])
        if self.chain.needs_descendants:
            self.all_ancestors = borrow(plan.ancestors)
            self.ancestors = new_relation(arena, n, self.all_ancestors.start[n])
            self.tile.descendants = new_relation(arena, n, self.all_ancestors.start[n])

    def run(
        self,
        const int64_t[::1] indptr,  # IN: of the proteins to do
        const int32_t[::1] indices,  # IN
        const real[::1] scores,  # IN
        int64_t first_protein,
        int64_t[::1] counts,  # OUT: how many results each protein has
        int32_t[::1] out_indices,  # OUT
        real[::1] out_scores,  # OUT
    ):
        """Write the results that are not 0, while the output has room for another full tile.

        Returns the numbers of proteins and of results written.
        """
        cdef Py_ssize_t start = 0, size = 0, n_proteins = indptr.shape[0] - 1
        with nogil:
            while start < n_proteins and size + LANES * self.full.n_terms <= out_indices.shape[0]:
                self.tile.first_protein = first_protein + start
                self.tile.n_proteins = min(LANES, n_proteins - start)
                with cython.boundscheck(False):  # there may be no pairs
                    self.discover(&indptr[start], &indices[0])
                    self.sweep(&indptr[start], &indices[0], &scores[0])
                size = self.emit(size, &counts[start], &out_indices[0], &out_scores[0])
                start += self.tile.n_proteins
        self.raise_failure()
        return start, size

    cdef void discover(self, const int64_t* indptr, const int32_t* indices) noexcept nogil:
        """List the stored terms and their ancestors, and the lanes that reach each."""
        cdef Relation parents = self.full.parents
        cdef Frontier frontier = self.frontier
        cdef int32_t* slots = self.slots
        cdef uint16_t* reached = self.reached
        cdef int first = self.full.n_terms, word = first >> 6, lane, slot, bit, k
        cdef unsigned lanes
        cdef uint64_t marks, eight_used
        cdef int64_t pair
        for lane in range(self.tile.n_proteins):
            for pair in range(indptr[lane], indptr[lane + 1]):
                slot = self.column_terms[indices[pair]]
                if slot >= 0:
                    mark(frontier, slot, 1 << lane)
        # Parents have lower slots, so taking the highest mark visits children first.
        while word >= 0:
            memcpy(&eight_used, frontier.used + (word & ~7), 8)
            if not eight_used:
                word = (word & ~7) - 1
                continue
            word = (word & ~7) + highest_bit(eight_used) // 8  # little-endian
            marks = frontier.marks[word]
            while marks:
                bit = highest_bit(marks)
                slot = (word << 6) + bit
                lanes, frontier.lanes[slot] = frontier.lanes[slot], 0
                first -= 1
                slots[first], reached[first] = slot, lanes
                for k in range(parents.start[slot], parents.start[slot + 1]):
                    mark(frontier, parents.terms[k], lanes)
                marks = frontier.marks[word] & ((1ULL << bit) - 1)
            frontier.marks[word] = frontier.used[word] = 0
        self.tile.n_terms = self.full.n_terms - first
        self.tile.slots = self.slots + first
        self.tile.reached = self.reached + first

    cdef void sweep(
        self, const int64_t* indptr, const int32_t* indices, const real* scores
    ) noexcept nogil:
        cdef Tile* tile = &self.tile
        cdef uint16_t* nonzero = tile.reached
        cdef real* score
        cdef int i, lane, slot
        cdef int64_t pair
        tile.n_inner = 0
        for i in range(tile.n_terms):
            self.positions[tile.slots[i]] = i
            tile.n_inner += tile.slots[i] < self.full.n_inner
            tile.scores[i] = splat(0)
            self.stored[i] = 0
        self.restrict(self.full.parents, tile.parents)
        invert(tile.parents, tile.n_terms, tile.children)
        if self.chain.needs_lineage:
            self.restrict(self.full.lineage, tile.lineage)
        if self.chain.needs_descendants:
            self.restrict(self.all_ancestors, self.ancestors)
            invert(self.ancestors, tile.n_terms, tile.descendants)
        for lane in range(tile.n_proteins):
            for pair in range(indptr[lane], indptr[lane + 1]):
                slot = self.column_terms[indices[pair]]
                if slot >= 0:
                    score = <real*>&tile.scores[self.positions[slot]] + lane
                    score[0] = max(score[0], scores[pair])
                    self.stored[self.positions[slot]] |= 1 << lane
        fill_absent(tile)
        self.run_steps()
        fill_absent(tile)
        for i in range(tile.n_terms):
            nonzero[i] &= lanes_of(above(tile.scores[i], splat(0)))
            self.positions[tile.slots[i]] = -1

    cdef void restrict(self, Relation full, Relation upward) noexcept nogil:
        """Fill `upward` with the tile's part of `full`."""
        cdef const int32_t* slots = self.tile.slots
        cdef const int32_t* positions = self.positions
        cdef int i, k, size = 0
        upward.start[0] = 0
        for i in range(self.tile.n_terms):
            for k in range(full.start[slots[i]], full.start[slots[i] + 1]):
                upward.terms[size] = positions[full.terms[k]]
                size += 1
            upward.start[i + 1] = size

    cdef Py_ssize_t emit(
        self, Py_ssize_t size, int64_t* counts, int32_t* indices, real* scores
    ) noexcept nogil:
        """Append the tile's results to the `size` already written, and return the new size."""
        cdef const uint16_t* nonzero = self.tile.reached
        cdef const int32_t* slots = self.tile.slots
        cdef vec tally = splat(0)
        cdef real[LANES] lane_counts
        cdef Py_ssize_t[LANES] cursor
        cdef unsigned lanes
        cdef int i, lane, column
        for i in range(self.tile.n_terms):
            tally = tally + where(mask_of(nonzero[i]), splat(1), splat(0))
        store(lane_counts, tally)
        for lane in range(self.tile.n_proteins):
            counts[lane] = <int64_t>lane_counts[lane]
            cursor[lane] = size
            size += counts[lane]
        for i in range(self.tile.n_terms):
            lanes, column = nonzero[i], self.slot_columns[slots[i]]
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                indices[cursor[lane]] = column
                scores[cursor[lane]] = (<real*>&self.tile.scores[i])[lane]
                cursor[lane] += 1
        return size
