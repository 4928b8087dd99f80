"""Sums over proteins at every threshold, for the CAFA metrics.

Each score is binned once, and a protein only adds how its sums change from one
occupied bin to the next. So the time does not depend on the number of thresholds.
"""

cimport cython
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from arena cimport allocate_zeros
from csr_rows cimport CsrRows, borrow_csr
from intrinsics cimport highest_bit


cdef enum:
    # The status of a term for the current protein.
    FALSE, TRUE, KNOWN


cdef struct Amount:
    double hit  # the weight of the true terms that are predicted
    double predicted


cdef struct Sums:
    # The last axis of `changes`. `hierfast.metrics` relies on this order.
    double covered
    double hit
    double predicted
    double precision
    double recall


cdef inline void add_change(Sums* change, Sums* sums, Amount gained, double true) noexcept nogil:
    """Add `gained` to a protein's running `sums`, and what that does to them to `change`."""
    cdef Sums before = sums[0]
    sums.hit += gained.hit
    sums.predicted += gained.predicted
    if sums.predicted > 0:
        sums.covered = 1
        sums.precision = sums.hit / sums.predicted
    if true > 0:
        sums.recall = sums.hit / true
    change.covered += sums.covered - before.covered
    change.hit += gained.hit
    change.predicted += gained.predicted
    change.precision += sums.precision - before.precision
    change.recall += sums.recall - before.recall


@cython.final
cdef class Counter:
    """One thread's memory for scoring predictions against `truth`, less the `known` terms.

    `aspects` is -1 for a term that is not evaluated. `true_weights` has each protein's
    total for each aspect, plain and weighted, or -1 where it is not in the benchmark.
    """

    cdef list arena
    cdef CsrRows truth, known
    cdef const int32_t[::1] aspects
    cdef const double[::1] weights
    cdef const double[:, :, ::1] true_weights
    cdef int n_bins, n_words
    cdef uint8_t* status
    cdef Amount* amounts  # aspect x bin x (plain, weighted)
    cdef uint64_t* occupied  # aspect x bin, as bits

    def __init__(self, truth, known, aspects, weights, true_weights, int n_bins):
        self.arena = arena = []
        self.truth = borrow_csr(truth, arena)
        self.known = borrow_csr(known, arena)
        self.aspects, self.weights, self.true_weights = aspects, weights, true_weights
        self.n_bins, self.n_words = n_bins, n_bins // 64 + 1
        cdef Py_ssize_t n_aspects = self.true_weights.shape[1]
        self.status = <uint8_t*>allocate_zeros(arena, len(aspects))
        self.amounts = <Amount*>allocate_zeros(arena, n_aspects * n_bins * 2 * sizeof(Amount))
        self.occupied = <uint64_t*>allocate_zeros(arena, n_aspects * self.n_words * 8)

    def add(
        self,
        predictions,  # IN: CSR
        const floating[::1] scores,  # IN: its data, from 0 to 1
        const floating[::1] thresholds,  # IN: evenly spaced from the first, then infinity
        const int64_t[:, ::1] work,  # IN: rows of (prediction row, protein, group)
        double[:, :, :, :, ::1] changes,  # IN, OUT: group x aspect x bin x 2 x Sums
    ):
        cdef list arena = []
        cdef CsrRows predicted = borrow_csr(predictions, arena)
        cdef double per_step = 1.0 / thresholds[0]
        cdef Py_ssize_t job, row, protein, pair
        cdef int term, aspect, level
        cdef Amount* amount
        with nogil:
            for job in range(work.shape[0]):
                row, protein = work[job, 0], work[job, 1]
                self.mark(protein, TRUE, KNOWN)
                for pair in range(predicted.indptr[row], predicted.indptr[row + 1]):
                    term = predicted.indices[pair]
                    aspect = self.aspects[term]
                    if scores[pair] < thresholds[0] or aspect < 0 or self.status[term] == KNOWN:
                        continue
                    level = min(<int>(scores[pair] * per_step), self.n_bins - 1)
                    while thresholds[level] > scores[pair]:
                        level -= 1
                    while thresholds[level + 1] <= scores[pair]:
                        level += 1
                    self.occupied[aspect * self.n_words + level // 64] |= 1ULL << level % 64
                    amount = self.amounts + 2 * (aspect * self.n_bins + level)
                    amount[0].predicted += 1
                    amount[0].hit += self.status[term]
                    amount[1].predicted += self.weights[term]
                    amount[1].hit += self.weights[term] * self.status[term]
                self.mark(protein, FALSE, FALSE)
                for aspect in range(self.true_weights.shape[1]):
                    self.collect(protein, aspect, <Sums*>&changes[work[job, 2], aspect, 0, 0, 0])

    cdef void mark(self, Py_ssize_t protein, uint8_t true, uint8_t known) noexcept nogil:
        cdef int64_t pair
        for pair in range(self.truth.indptr[protein], self.truth.indptr[protein + 1]):
            self.status[self.truth.indices[pair]] = true
        for pair in range(self.known.indptr[protein], self.known.indptr[protein + 1]):
            self.status[self.known.indices[pair]] = known

    cdef void collect(self, Py_ssize_t protein, int aspect, Sums* changes) noexcept nogil:
        """Empty one aspect's bins, from the highest down."""
        cdef uint64_t* occupied = self.occupied + aspect * self.n_words
        cdef Amount* amounts = self.amounts + 2 * aspect * self.n_bins
        cdef Sums[2] sums
        cdef double true
        cdef int word, bit, at, weighted
        sums[0] = sums[1] = Sums(0, 0, 0, 0, 0)
        for word in reversed(range(self.n_words)):
            while occupied[word]:
                bit = highest_bit(occupied[word])
                occupied[word] ^= 1ULL << bit
                for weighted in range(2):
                    at = 2 * (64 * word + bit) + weighted
                    true = self.true_weights[protein, aspect, weighted]
                    if true >= 0:
                        add_change(changes + at, sums + weighted, amounts[at], true)
                    amounts[at] = Amount(0, 0)
