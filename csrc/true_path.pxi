# The bottom-up step of the true path rule ensembles.

cdef class TruePath(Step):
    """Average each term with the positive terms below it.

    With `w` the term weighs `w` against their mean; without, as much as any one of
    them. A term is positive above its `threshold` or, without one, above the term
    it would lift. `accuracy` weights the mean.
    """

    cdef bint has_w
    cdef real w
    cdef const real[::1] threshold
    cdef const real[::1] accuracy

    def __init__(self, w, const real[::1] threshold, const real[::1] accuracy):
        self.has_w = w is not None
        self.w = w or 0
        self.threshold = threshold
        self.accuracy = accuracy

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef const real* threshold = NULL if self.threshold is None else <real*>&self.threshold[0]
        cdef const real* accuracy = NULL if self.accuracy is None else <real*>&self.accuracy[0]
        cdef bint per_term = threshold != NULL and self.threshold.shape[0] > 1
        cdef bint has_w = self.has_w
        cdef const int32_t* slots = tile.slots
        cdef Relation below = tile.children
        cdef vec* b = tile.scores
        cdef vec zero = splat(0), one = splat(1), w = splat(self.w)
        cdef vec p, bar, count, weight, total, share, lifted
        cdef mask positive
        cdef int i, j, k
        for i in reversed(range(tile.n_inner)):
            p = b[i]
            bar = splat(threshold[0]) if threshold else p
            count = weight = total = zero
            if per_term or accuracy:
                for k in range(below.start[i], below.start[i + 1]):
                    j = below.terms[k]
                    positive = above(b[j], splat(threshold[slots[j]]) if per_term else bar)
                    share = where(positive, splat(accuracy[slots[j]] if accuracy else 1), zero)
                    count = count + where(positive, one, zero)
                    weight = weight + share
                    total = total + share * b[j]
            else:
                for k in range(below.start[i], below.start[i + 1]):
                    j = below.terms[k]
                    positive = above(b[j], bar)
                    count = count + where(positive, one, zero)
                    total = total + where(positive, b[j], zero)
                weight = count
            if has_w:
                lifted = w * p + (one - w) * (total / weight)
            elif accuracy:
                lifted = minimum((p + total * (count / weight)) / (one + count), one)
            else:
                lifted = (p + total) / (one + count)
            b[i] = where(above(weight, zero), lifted, p)
