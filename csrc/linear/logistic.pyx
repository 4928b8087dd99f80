# distutils: define_macros=HIERFAST_BITS=32
"""The element-wise parts of logistic regression by L-BFGS. NumPy does the matrix products."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from arena cimport allocate_zeros
from simd cimport *

import numpy as np

include "log_loss.pxi"

cdef enum:
    MEMORY = 5  # the length of the L-BFGS history


cdef inline double dot(const vec* a, const vec* b, Py_ssize_t n) noexcept nogil:
    """`n` is even, so that two sums can run side by side."""
    cdef vec even = splat(0), odd = splat(0)
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(0, n, 2):
        even = even + a[i] * b[i]
        odd = odd + a[i + 1] * b[i + 1]
    even = even + odd
    for i in range(LANES):
        total += (<real*>&even)[i]
    return total


cdef inline void add(vec* out, const vec* a, real times, const vec* b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = a[i] + splat(times) * b[i]


cdef struct Search:
    # One term's L-BFGS. The vectors are `n` long, and the history has MEMORY of each.
    Py_ssize_t n, n_steps
    double loss, slope, step_size
    double rho[MEMORY]  # 1 / (move @ change of gradient), or 0 for a pair that is skipped
    const vec* penalty
    vec* trial
    vec* trial_gradient
    vec* trial_diagonal
    vec* model
    vec* gradient
    vec* diagonal
    vec* step
    vec* moves
    vec* changes


cdef void accept_or_backtrack(Search* s, double loss) noexcept nogil:
    """Add the trial to the history. Accept it by Armijo's rule, or else shorten the step."""
    cdef Py_ssize_t i, n = s.n, slot = s.n_steps % MEMORY
    cdef vec* shrinkage = s.step
    cdef double curvature
    for i in range(n):
        shrinkage[i] = s.penalty[i] * s.trial[i]
        s.trial_gradient[i] = s.trial_gradient[i] + shrinkage[i]
    loss += dot(shrinkage, s.trial, n) / 2
    if s.n_steps:  # the loss is convex, so even a rejected step gives a valid curvature
        add(s.moves + slot * n, s.trial, -1, s.model, n)
        add(s.changes + slot * n, s.trial_gradient, -1, s.gradient, n)
        curvature = dot(s.moves + slot * n, s.changes + slot * n, n)
        s.rho[slot] = 1 / curvature if 1e-30 < curvature < INFINITY else 0
    if not s.n_steps or loss <= s.loss + 1e-4 * s.step_size * s.slope:
        memcpy(s.model, s.trial, n * sizeof(vec))
        memcpy(s.gradient, s.trial_gradient, n * sizeof(vec))
        for i in range(n):
            s.diagonal[i] = s.trial_diagonal[i] + s.penalty[i] + splat(1e-12 * loss)
        s.loss, s.step_size = loss, min(1.0, 4 * s.step_size)
    else:
        s.step_size /= 4


cdef inline double scaled_square(Search* s, const vec* a) noexcept nogil:
    """``a @ (a / diagonal)``. It overwrites the trial."""
    cdef Py_ssize_t i
    for i in range(s.n):
        s.trial[i] = a[i] / s.diagonal[i]
    return dot(a, s.trial, s.n)


cdef void propose_trial(Search* s) noexcept nogil:
    """Set the next trial by the two-loop recursion, from the Hessian's diagonal. Nocedal (1980)."""
    cdef Py_ssize_t i, age, slot, n = s.n
    cdef double alpha[MEMORY]
    cdef double scale = 1
    memcpy(s.step, s.gradient, n * sizeof(vec))
    for age in range(min(s.n_steps, MEMORY)):
        slot = (s.n_steps - age) % MEMORY
        if s.rho[slot]:
            alpha[slot] = s.rho[slot] * dot(s.moves + slot * n, s.step, n)
            add(s.step, s.step, -alpha[slot], s.changes + slot * n, n)
    slot = s.n_steps % MEMORY
    if s.rho[slot]:
        scale = scaled_square(s, s.changes + slot * n) * s.rho[slot]
    for i in range(n):
        s.step[i] = s.step[i] / (splat(scale) * s.diagonal[i])
    for age in reversed(range(min(s.n_steps, MEMORY))):
        slot = (s.n_steps - age) % MEMORY
        if s.rho[slot]:
            alpha[slot] -= s.rho[slot] * dot(s.changes + slot * n, s.step, n)
            add(s.step, s.step, alpha[slot], s.moves + slot * n, n)
    s.slope = -dot(s.step, s.gradient, n)
    add(s.trial, s.model, -s.step_size, s.step, n)
    s.n_steps += 1


cdef class Searches:
    """One L-BFGS search from each row of `start`, with the L2 term ``penalty @ model ** 2 / 2``.

    The caller evaluates the loss at `trials`, fills in its `gradients` and the `diagonals`
    of its Hessians, and calls `advance`.
    """

    cdef readonly object trials, gradients, diagonals, models
    cdef Search* searches
    cdef list arena

    def __init__(self, start, penalty):
        cdef Py_ssize_t term, n_terms = start.shape[0], n_features = start.shape[1]
        cdef Py_ssize_t n = 2 * (n_features // (2 * LANES) + 1), each = (8 + 2 * MEMORY) * n
        cdef Search* s
        self.arena = []
        self.searches = <Search*>allocate_zeros(self.arena, n_terms * sizeof(Search))
        cdef vec* memory = <vec*>allocate_zeros(self.arena, n_terms * each * sizeof(vec))
        block, shape = np.asarray(self.arena[1]), (n_terms, each // n, n * LANES)
        vectors = np.ndarray(shape, np.float32, block, <size_t>memory - block.ctypes.data)
        shared = vectors[:, :4, :n_features].swapaxes(0, 1)
        self.trials, self.gradients, self.diagonals, self.models = shared
        self.trials[:], vectors[0, 7, :n_features] = start, penalty
        vectors[0, 7, n_features:] = 1  # so that the padding is never divided by 0
        for term in range(n_terms):
            s = self.searches + term
            s.n, s.step_size, s.penalty, s.trial = n, 1, memory + 7 * n, memory + term * each
            s.trial_gradient, s.trial_diagonal = s.trial + n, s.trial + 2 * n
            s.model, s.gradient, s.diagonal = s.trial + 3 * n, s.trial + 4 * n, s.trial + 5 * n
            s.step, s.moves = s.trial + 6 * n, s.trial + 8 * n
            s.changes = s.moves + MEMORY * n

    def advance(self, const Py_ssize_t[::1] terms, const double[::1] losses):
        """Move `terms` on, given the `losses` at their trials.

        Returns the expected further decrease of each term's objective, as a fraction of it.
        """
        cdef double[::1] gains = np.empty(terms.shape[0])
        cdef Py_ssize_t k
        cdef double gain
        cdef Search* s
        with nogil:
            for k in range(terms.shape[0]):
                s = self.searches + terms[k]
                accept_or_backtrack(s, losses[k])
                # A short history can miss a flat direction that the diagonal shows.
                gain = scaled_square(s, s.gradient)
                propose_trial(s)
                # If even the shortest step fails, only rounding error is left: report no gain.
                gains[k] = max(gain, -s.slope) / s.loss if s.step_size > 1e-15 else 0
        return np.asarray(gains)
