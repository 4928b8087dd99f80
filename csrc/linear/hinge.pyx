"""Linear SVMs, solved in the dual: `Machine` for one location, and `Ranker` for all at once.

A `Machine` has an unpenalised intercept, and so optimises pairs of multipliers.
Proteins with the same vector x share one multiplier a, and w = sum(a * x) with sum(a) = 0.
If its positives cost P in all and its negatives N, a lies in [-N, P], and the dual objective's
linear term has slope 1 below P - N and -1 above. Keeping w in place of a Gram matrix makes
memory, and a pass over the vectors, proportional to the stored terms.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from arena cimport allocate, allocate_zeros
from csr_rows cimport CsrRows, borrow_csr

import numpy as np


cdef struct Multiplier:
    double value, low, high
    # The slope when the value rises and when it falls; infinite at a bound.
    double up, down


cdef inline void set_value(Multiplier* a, double value) noexcept nogil:
    """Set the value. Rounding must not leave it just off a corner, where it would seem free."""
    cdef double corner, kink = a.low + a.high, slack = 1e-13 * (a.high - a.low)
    for corner in (kink, a.low, a.high):
        if fabs(value - corner) <= slack:
            value = corner
    a.value = value
    a.up = -INFINITY if value >= a.high else 1 if value < kink else -1
    a.down = INFINITY if value <= a.low else -1 if value > kink else 1


cdef inline double room_up(const Multiplier* a) noexcept nogil:
    return (a.low + a.high if a.up > 0 else a.high) - a.value


cdef inline double room_down(const Multiplier* a) noexcept nogil:
    return a.value - (a.low + a.high if a.down < 0 else a.low)


@cython.final
cdef class Machine:
    """The SVM of one location. Both classes must have some cost."""

    cdef list arena
    cdef CsrRows rows
    cdef const double* values
    cdef Py_ssize_t n_vectors, n_terms, n_active
    cdef Multiplier* multipliers
    cdef double* w
    cdef double* scattered  # zeros, but for one vector during a step
    cdef double* norms
    cdef double* margins
    cdef Py_ssize_t* active
    cdef Py_ssize_t* rising
    cdef Py_ssize_t* falling
    cdef uint64_t seed
    cdef double tolerance
    cdef double goal  # the gap at which shrinking is undone, and all vectors are checked again
    cdef int64_t work
    # The intercept is optimal if it is at least `floor` and at most `ceiling`.
    cdef double floor, ceiling
    cdef Py_ssize_t at_floor, at_ceiling
    cdef readonly bint converged

    def __init__(
        self, vectors, const double[:] positive, const double[:] negative, double tolerance
    ):
        cdef const double[::1] values = vectors.data
        cdef Py_ssize_t v, n = vectors.shape[0]
        self.arena = [values]
        with cython.boundscheck(False):  # it may be empty
            self.rows, self.values = borrow_csr(vectors, self.arena), &values[0]
        self.n_vectors, self.n_terms = vectors.shape
        self.tolerance = tolerance
        self.multipliers = <Multiplier*>allocate(self.arena, n * sizeof(Multiplier))
        self.w = <double*>allocate_zeros(self.arena, self.n_terms * sizeof(double))
        self.scattered = <double*>allocate_zeros(self.arena, self.n_terms * sizeof(double))
        self.norms = <double*>allocate(self.arena, n * sizeof(double))
        self.margins = <double*>allocate(self.arena, n * sizeof(double))
        self.active = <Py_ssize_t*>allocate(self.arena, n * sizeof(Py_ssize_t))
        self.rising = <Py_ssize_t*>allocate(self.arena, n * sizeof(Py_ssize_t))
        self.falling = <Py_ssize_t*>allocate(self.arena, n * sizeof(Py_ssize_t))
        with nogil:
            for v in range(n):
                self.multipliers[v].low, self.multipliers[v].high = -negative[v], positive[v]
                set_value(&self.multipliers[v], 0)
                self.norms[v] = self.product(v, v)
            self.restart()

    @property
    def weights(self):
        return np.array(<double[:self.n_terms]>self.w)

    @property
    def intercept(self):
        return self.middle()

    def train(self, int64_t work):
        """Go on until `converged`, or until about `work` more stored terms have been read."""
        with nogil:
            self.solve(work)

    def resume_without(self, Machine whole, Py_ssize_t vector, double positive, double negative):
        """Take the solution of `whole`, but with these lower costs at `vector`."""
        cdef Multiplier* a = &self.multipliers[vector]
        cdef double before = whole.multipliers[vector].value, excess, step
        with nogil:
            memcpy(self.multipliers, whole.multipliers, self.n_vectors * sizeof(Multiplier))
            memcpy(self.w, whole.w, self.n_terms * sizeof(double))
            a.low, a.high = -negative, positive
            self.move(vector, min(max(before, a.low), a.high) - before)
            self.restart()
            # The multipliers must sum to 0 again, so those that gain most absorb the difference.
            excess = before - a.value
            while fabs(excess) > 1e-13 * fabs(before):
                self.update_bounds()
                if excess > 0 and self.floor > -INFINITY:
                    step = min(excess, room_up(&self.multipliers[self.at_floor]))
                    self.move(self.at_floor, step)
                elif excess < 0 and self.ceiling < INFINITY:
                    step = max(excess, -room_down(&self.multipliers[self.at_ceiling]))
                    self.move(self.at_ceiling, step)
                else:
                    break
                excess -= step

    def score(self, Py_ssize_t vector):
        return self.dot(vector, self.w) + self.middle()

    def needs(self, Py_ssize_t vector, double positive, double negative):
        """Whether the solution would change with these lower costs at `vector`."""
        cdef Multiplier a = self.multipliers[vector]
        a.low, a.high = -negative, positive
        set_value(&a, a.value)
        return not (
            a.low <= a.value <= a.high
            and a.up <= self.multipliers[vector].up
            and a.down >= self.multipliers[vector].down
            and self.ceiling - self.floor <= self.tolerance  # else any bound may be the tight one
        )

    cdef inline double middle(self) noexcept nogil:
        return (self.floor + self.ceiling) / 2

    cdef inline double dot(self, Py_ssize_t v, const double* dense) noexcept nogil:
        cdef int64_t k, start = self.rows.indptr[v], stop = self.rows.indptr[v + 1]
        cdef double total = 0
        for k in range(start, stop):
            total += self.values[k] * dense[self.rows.indices[k]]
        self.work -= stop - start + 8
        return total

    cdef inline double product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef int64_t k
        for k in range(self.rows.indptr[i], self.rows.indptr[i + 1]):
            self.scattered[self.rows.indices[k]] = self.values[k]
        cdef double total = self.dot(j, self.scattered)
        for k in range(self.rows.indptr[i], self.rows.indptr[i + 1]):
            self.scattered[self.rows.indices[k]] = 0
        return total

    cdef inline void move(self, Py_ssize_t v, double step) noexcept nogil:
        cdef int64_t k
        set_value(&self.multipliers[v], self.multipliers[v].value + step)
        for k in range(self.rows.indptr[v], self.rows.indptr[v + 1]):
            self.w[self.rows.indices[k]] += step * self.values[k]

    cdef void restart(self) noexcept nogil:
        cdef Py_ssize_t v
        for v in range(self.n_vectors):
            self.active[v] = v
        self.n_active, self.seed, self.converged = self.n_vectors, 1, False

    cdef void update_bounds(self) noexcept nogil:
        """Find the active vectors' margins, and the bounds that they put on the intercept."""
        cdef Py_ssize_t k, v
        cdef double margin
        self.floor, self.ceiling = -INFINITY, INFINITY
        for k in range(self.n_active):
            v = self.active[k]
            margin = self.margins[v] = self.dot(v, self.w)
            if self.multipliers[v].up - margin > self.floor:
                self.floor, self.at_floor = self.multipliers[v].up - margin, v
            if self.multipliers[v].down - margin < self.ceiling:
                self.ceiling, self.at_ceiling = self.multipliers[v].down - margin, v

    cdef inline void exchange(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Raise multiplier `i` and lower `j` by the best amount, as far as the next corner."""
        cdef Multiplier* a = &self.multipliers[i]
        cdef Multiplier* b = &self.multipliers[j]
        cdef double gain = a.up - self.dot(i, self.w) - b.down + self.dot(j, self.w)
        cdef double curvature, step
        if gain > 0:
            curvature = self.norms[i] + self.norms[j] - 2 * self.product(i, j)
            step = min(room_up(a), room_down(b))
            if gain < step * curvature:
                step = gain / curvature
            self.move(i, step)
            self.move(j, -step)

    cdef inline void insert(self, Py_ssize_t* items, Py_ssize_t n, Py_ssize_t v) noexcept nogil:
        """Add `v` to `n` shuffled items, so that it meets new partners in every sweep."""
        self.seed = self.seed * 6364136223846793005ULL + 1442695040888963407ULL
        cdef Py_ssize_t position = ((self.seed >> 33) * <uint64_t>(n + 1)) >> 31
        items[n] = items[position]
        items[position] = v

    cdef void sweep(self) noexcept nogil:
        """Optimise pairs of one vector that asks for a higher intercept and one for a lower."""
        cdef Py_ssize_t k, v, n_kept = 0, n_rising = 0, n_falling = 0, n_free = 1
        cdef double least, most, pivot = self.middle()
        for k in range(self.n_active):
            v = self.active[k]
            least = self.multipliers[v].up - self.margins[v]
            most = self.multipliers[v].down - self.margins[v]
            if least == most:
                pivot, n_free = pivot + least, n_free + 1
            if least >= self.ceiling or most <= self.floor:  # shrinking drops the others
                self.active[n_kept] = v
                n_kept += 1
        self.n_active, pivot = n_kept, pivot / n_free
        for k in range(self.n_active):
            v = self.active[k]
            if self.multipliers[v].up - self.margins[v] > pivot:
                self.insert(self.rising, n_rising, v)
                n_rising += 1
            elif self.multipliers[v].down - self.margins[v] < pivot:
                self.insert(self.falling, n_falling, v)
                n_falling += 1
        self.exchange(self.at_floor, self.at_ceiling)  # this pair alone ensures convergence
        if n_rising and n_falling:
            for k in range(max(n_rising, n_falling)):
                self.exchange(self.rising[k % n_rising], self.falling[k % n_falling])

    cdef void solve(self, int64_t work) noexcept nogil:
        self.work = work
        while self.work > 0 and not self.converged:
            self.update_bounds()
            if self.n_active == self.n_vectors:
                self.goal = max(self.tolerance, (self.floor - self.ceiling) / 10)
            if self.floor - self.ceiling > self.goal:
                self.sweep()
            elif self.n_active < self.n_vectors:
                self.restart()
            else:
                self.converged = True


@cython.final
cdef class Ranker:
    """Rank-SVM by coordinate descent (Hsieh and others, 2008). No vector may be all zeros.

    Each of `pairs` is a protein, a location that it has and one that it lacks. Its multiplier
    lies between 0 and the protein's entry of `costs`.
    """

    cdef list arena
    cdef CsrRows rows
    cdef const double[::1] values, costs
    cdef const int32_t[:, ::1] pairs
    cdef double[::1] multipliers
    cdef readonly double[:, ::1] weights  # of shape (n_terms, n_locations)

    def __init__(self, vectors, Py_ssize_t n_locations, pairs, costs):
        self.arena = []
        self.rows, self.values = borrow_csr(vectors, self.arena), vectors.data
        self.pairs, self.costs = pairs, costs
        self.multipliers = np.zeros(len(pairs))
        self.weights = np.zeros((vectors.shape[1], n_locations))

    def sweep(self, int64_t[::1] order, double slack):
        """Optimise each pair of `order` in turn, but set aside those over `slack` past a bound.

        Moves the others to the front. Returns their number, and the largest slope followed.
        """
        cdef Py_ssize_t k, n_kept = 0
        cdef int64_t at, pair
        cdef int32_t protein, has, lacks
        cdef double slope, norm, before, step, worst = 0
        with nogil:
            for k in range(order.shape[0]):
                pair = order[k]
                protein, has, lacks = self.pairs[pair, 0], self.pairs[pair, 1], self.pairs[pair, 2]
                slope, norm, before = 1, 0, self.multipliers[pair]
                for at in range(self.rows.indptr[protein], self.rows.indptr[protein + 1]):
                    norm += self.values[at] * self.values[at]
                    slope -= self.values[at] * (
                        self.weights[self.rows.indices[at], has]
                        - self.weights[self.rows.indices[at], lacks]
                    )
                self.multipliers[pair] = min(max(before + slope / norm / 2, 0), self.costs[protein])
                step = self.multipliers[pair] - before
                if step:
                    worst = max(worst, fabs(slope))
                    for at in range(self.rows.indptr[protein], self.rows.indptr[protein + 1]):
                        self.weights[self.rows.indices[at], has] += step * self.values[at]
                        self.weights[self.rows.indices[at], lacks] -= step * self.values[at]
                if step or fabs(slope) <= slack:
                    order[n_kept] = pair
                    n_kept += 1
        return n_kept, worst
