# Steps that only compare a term with its parents or its children.
#
# Uses `Tile` and `Step` from tile.pxi.

cdef inline vec lowest(const vec* q, Relation related, int i, vec bound) noexcept nogil:
    cdef int k
    for k in range(related.start[i], related.start[i + 1]):
        bound = minimum(q[related.terms[k]], bound)
    return bound


cdef inline vec highest(const vec* q, Relation related, int i, vec bound) noexcept nogil:
    cdef int k
    for k in range(related.start[i], related.start[i + 1]):
        bound = maximum(q[related.terms[k]], bound)
    return bound


cdef void top_down(const Tile* tile, const vec* p, vec* q) noexcept nogil:
    """q[i] = min(p[i], q[parents]); `q` may be `p`."""
    cdef Relation parents = tile.parents
    cdef int i
    for i in range(tile.n_terms):
        q[i] = lowest(q, parents, i, p[i])


cdef void bottom_up(const Tile* tile, const vec* p, vec* q) noexcept nogil:
    """q[i] = max(p[i], q[children]); `q` may be `p`."""
    cdef Relation children = tile.children
    cdef int i
    for i in reversed(range(tile.n_inner if q == p else tile.n_terms)):
        q[i] = highest(q, children, i, p[i])


cdef class TopDown(Step):
    """Lower each term to its lowest ancestor."""

    cdef void run(self, Tile* tile) noexcept nogil:
        top_down(tile, tile.scores, tile.scores)


cdef class BottomUp(Step):
    """Raise each term to its highest descendant."""

    cdef void run(self, Tile* tile) noexcept nogil:
        bottom_up(tile, tile.scores, tile.scores)


cdef class Blend(Step):
    """w * (the bottom-up maximum) + (1 - w) * (the top-down minimum)."""

    cdef real w

    def __init__(self, real w):
        self.n_spare = 1
        self.w = w

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Relation parents = tile.parents
        cdef vec* hi = tile.scores
        cdef vec* inner_lo = tile.spare
        cdef vec w = splat(self.w), rest = splat(1) - w, lo
        cdef int i, n_inner = tile.n_inner
        for i in range(n_inner):
            inner_lo[i] = lowest(inner_lo, parents, i, hi[i])
        bottom_up(tile, hi, hi)
        for i in range(tile.n_terms):
            lo = inner_lo[i] if i < n_inner else lowest(inner_lo, parents, i, hi[i])
            # Clamping undoes the rounding where the two bounds agree.
            hi[i] = minimum(maximum(w * hi[i] + rest * lo, lo), hi[i])


cdef class MostSpecific(Step):
    """Zero each term that has a descendant above zero."""

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef vec* q = tile.scores
        cdef vec zero = splat(0)
        cdef int i
        bottom_up(tile, q, q)
        for i in range(tile.n_inner):
            q[i] = where(above(highest(q, tile.children, i, zero), zero), zero, q[i])


cdef class CountViolations(Step):
    """Write, for each protein, the number of edges whose child outscores its parent."""

    cdef int64_t[::1] counts

    def __init__(self, int64_t[::1] counts):
        self.counts = counts

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef const vec* q = tile.scores
        cdef Relation children = tile.children
        cdef int64_t* counts = &self.counts[tile.first_protein]
        cdef vec zero = splat(0), one = splat(1), count = zero
        cdef real[LANES] tally
        cdef int i, k, lane, counted = 0
        memset(counts, 0, tile.n_proteins * sizeof(int64_t))
        for i in range(tile.n_inner):
            for k in range(children.start[i], children.start[i + 1]):
                count = count + where(above(q[children.terms[k]], q[i]), one, zero)
            # A float32 counts exactly only up to 2 ** 24.
            if children.start[i + 1] - counted > 1 << 20 or i == tile.n_inner - 1:
                store(tally, count)
                for lane in range(tile.n_proteins):
                    counts[lane] += <int64_t>tally[lane]
                count, counted = zero, children.start[i + 1]
