# The bottom-up step of the true path rule ensembles.
#
# Uses `Tile` and `Step` from tile.pxi, and `or_highest_child` from absent_terms.pxi.

cdef inline void add_if_above(vec score, vec cutoff, vec* total, vec* count) noexcept nogil:
    cdef mask positive = above(score, cutoff)
    total[0] = total[0] + where(positive, score, splat(0))
    count[0] = count[0] + where(positive, splat(1), splat(0))


cdef inline void mark_parents(uint64_t* marks, Relation parents, int i) noexcept nogil:
    cdef int k
    for k in range(parents.start[i], parents.start[i + 1]):
        marks[parents.terms[k] >> 6] |= 1ULL << (parents.terms[k] & 63)


@cython.final
cdef class TruePath(Step):
    """Average each term with the positive terms below it.

    With `w`, the term has weight `w` and their mean has 1 - `w`. Without, the term weighs
    as much as each of them. A term is positive if it exceeds its `threshold` or, without
    thresholds, the term that is being updated. `accuracy` weights the mean. The terms below
    are the children, or all `descendants`.
    """

    cdef bint has_w
    cdef real w, least_threshold
    cdef const real[::1] threshold
    cdef const real[::1] accuracy

    def __init__(self, w, threshold, const real[::1] accuracy, bint descendants):
        self.needs_descendants = descendants
        self.has_w = w is not None
        self.w = w or 0
        self.threshold = threshold
        self.least_threshold = 0 if threshold is None else threshold.min()
        self.accuracy = accuracy

    cdef void* scratch(self, plan, list arena) except? NULL:
        cdef Py_ssize_t n = len(plan.slots)
        return allocate(arena, (n // 64 + 1) * sizeof(uint64_t) + n * sizeof(int32_t))

    cdef void run(self, Tile* tile) noexcept nogil:
        if self.threshold is None or tile.stored or not self.lift_marked(tile):
            self.lift(tile, 0, tile.n_inner)

    cdef bint lift_marked(self, Tile* tile) noexcept nogil:
        """Visit only the terms above positive ones, since real scores have few of those.

        Returns False, with nothing done, if there are too many for that to pay.
        """
        cdef int n_words = tile.n_inner // 64 + 1, n_positive = 0, word, i
        cdef uint64_t* marks = <uint64_t*>tile.scratch
        cdef int32_t* positive = <int32_t*>(marks + n_words)
        cdef Relation parents = tile.parents
        cdef const vec* b = tile.scores
        cdef vec cutoff = splat(self.least_threshold)
        cdef int limit = tile.n_terms // 6
        for i in range(tile.n_terms):
            positive[n_positive] = i
            n_positive += lanes_of(above(b[i], cutoff)) != 0
            if n_positive > limit:
                return False
        memset(marks, 0, n_words * sizeof(uint64_t))
        for i in range(n_positive):
            mark_parents(marks, parents, positive[i])
        for word in reversed(range(n_words)):
            while marks[word]:
                i = 64 * word + highest_bit(marks[word])
                marks[word] ^= 1ULL << (i & 63)
                self.lift(tile, i, i + 1)
                if self.needs_descendants or lanes_of(above(b[i], cutoff)):
                    mark_parents(marks, parents, i)
        return True

    cdef void lift(self, Tile* tile, int start, int stop) noexcept nogil:
        cdef const real* threshold = NULL if self.threshold is None else <real*>&self.threshold[0]
        cdef const real* accuracy = NULL if self.accuracy is None else <real*>&self.accuracy[0]
        cdef bint per_term = threshold != NULL and self.threshold.shape[0] > 1
        cdef bint has_w = self.has_w
        cdef const int32_t* slots = tile.slots
        cdef Relation below = tile.descendants if self.needs_descendants else tile.children
        cdef vec* b = tile.scores
        cdef vec zero = splat(0), one = splat(1), w = splat(self.w)
        cdef vec p, cutoff, count, weight, total, factor, lifted
        cdef mask positive
        cdef int i, j, k
        for i in reversed(range(start, stop)):
            p = b[i]
            cutoff = splat(threshold[0]) if threshold else p
            count = weight = total = zero
            if per_term or accuracy:
                for k in range(below.start[i], below.start[i + 1]):
                    j = below.terms[k]
                    positive = above(b[j], splat(threshold[slots[j]]) if per_term else cutoff)
                    factor = where(positive, splat(accuracy[slots[j]] if accuracy else 1), zero)
                    count = count + where(positive, one, zero)
                    weight = weight + factor
                    total = total + factor * b[j]
            else:
                for k in range(below.start[i], below.start[i + 1]):
                    add_if_above(b[below.terms[k]], cutoff, &total, &count)
                weight = count
            if has_w:
                lifted = w * p + (one - w) * (total / weight)
            elif accuracy:
                lifted = minimum((p + total * (count / weight)) / (one + count), one)
            else:
                lifted = (p + total) / (one + count)
            b[i] = or_highest_child(tile, i, where(above(weight, zero), lifted, p))


cdef class TruePathTau(Step):
    """Mix two threshold-free means: over the children, by `tau`, and over deeper descendants."""

    cdef real tau

    def __init__(self, real tau):
        self.needs_descendants = True
        self.tau = tau

    cdef void run(self, Tile* tile) noexcept nogil:
        cdef Relation children = tile.children, below = tile.descendants
        cdef vec* b = tile.scores
        cdef vec tau = splat(self.tau), p, near, far, n_near, n_far, mixed
        cdef int i, k, child, at
        for i in reversed(range(tile.n_inner)):
            p = near = far = b[i]
            n_near = n_far = splat(1)
            at = below.start[i]
            for k in range(children.start[i], children.start[i + 1]):
                child = children.terms[k]
                add_if_above(b[child], p, &near, &n_near)
                while below.terms[at] != child:
                    add_if_above(b[below.terms[at]], p, &far, &n_far)
                    at += 1
                at += 1
            for k in range(at, below.start[i + 1]):
                add_if_above(b[below.terms[k]], p, &far, &n_far)
            near, far = near / n_near, far / n_far
            mixed = minimum(far + tau * (near - far), splat(1))
            b[i] = or_highest_child(tile, i, mixed)
