# The logistic loss and its derivatives in one pass. The lanes of a vector are terms here.

cdef extern from * nogil:
    """
    PRIMITIVE vec low_bits_as_exponent(vec a) { return (vec)(((vec_bits)a & 255) << 23); }
    """
    vec low_bits_as_exponent(vec a)

cdef enum:
    RUN = 32  # rows added in single precision before the sum moves to double


cdef inline vec exp_negative(vec x) noexcept nogil:
    """exp(-x) for x from 0 to 80, as 2 ** k * exp(r) with a whole k and a small r."""
    cdef vec rounder = splat(1.5 * 2 ** 23 + 127)  # leaves k + 127 in the lowest bits
    cdef vec biased = rounder - x * splat(1.4426950408889634), k = biased - rounder
    cdef vec r = (k * splat(-0.693359375) - x) + k * splat(2.12194440e-4), r2 = r * r
    cdef vec high = splat(1 / 24.0) + r * splat(1 / 120.0) + r2 * splat(1 / 720.0)
    cdef vec rest = splat(0.5) + r * splat(1 / 6.0) + r2 * high
    return (splat(1) + r + r2 * rest) * low_bits_as_exponent(biased)


cdef inline vec log1p(vec x) noexcept nogil:
    """log(1 + x) for x from 0 to 1, by the series of 2 * atanh(x / (2 + x))."""
    cdef vec s = x / (splat(2) + x), s2 = s * s
    # The last coefficient is 2 / 11, raised to stand in for the rest of the series.
    cdef vec high = splat(2 / 7.0) + s2 * (splat(2 / 9.0) + s2 * splat(0.2))
    return s * (splat(2) + s2 * (splat(2 / 3.0) + s2 * (splat(2 / 5.0) + s2 * high)))


cdef inline void differentiate(real* z, const real* w, real* second, real* loss) noexcept nogil:
    """Add to the `loss`, and leave its first derivative in place of the log-odds `z`."""
    cdef vec zero = splat(0), one = splat(1), signed_weight = load(w)
    cdef vec weight = absolute(signed_weight)
    cdef vec against = bit_xor(zero - load(z), bit_xor(weight, signed_weight))
    cdef vec odds = exp_negative(minimum(absolute(against), splat(36)))
    cdef vec likelier = one / (one + odds), rarer = odds * likelier
    store(loss, load(loss) + weight * (maximum(zero, against) + log1p(odds)))
    store(z, (zero - signed_weight) * where(above(against, zero), likelier, rarer))
    store(second, weight * likelier * rarer)


def log_loss(float[:, ::1] log_odds, const float[:, ::1] signed_weights, float[:, ::1] second):
    """Each column's loss. Its derivatives are left in `log_odds` and in `second`."""
    cdef Py_ssize_t n_rows = log_odds.shape[0], n_terms = log_odds.shape[1], row, group, k
    cdef Py_ssize_t whole = n_terms - n_terms % LANES
    cdef double[::1] totals = np.zeros(n_terms)
    cdef float[::1] sums = np.zeros(whole + LANES, np.float32)
    cdef real* loss = <real*>&sums[0]
    cdef real* z
    cdef real* h
    cdef const real* w
    cdef real last[3][LANES]
    with nogil:
        memset(last, 0, sizeof(last))
        for row in range(n_rows):
            z, h = <real*>&log_odds[row, 0], <real*>&second[row, 0]
            w = <const real*>&signed_weights[row, 0]
            for group in range(whole // LANES):
                k = group * LANES
                differentiate(z + k, w + k, h + k, loss + k)
            if whole < n_terms:
                for k in range(whole, n_terms):
                    last[0][k - whole], last[1][k - whole] = z[k], w[k]
                differentiate(last[0], last[1], last[2], loss + whole)
                for k in range(whole, n_terms):
                    z[k], h[k] = last[0][k - whole], last[2][k - whole]
            if row % RUN == RUN - 1 or row == n_rows - 1:
                for k in range(n_terms):
                    totals[k] += sums[k]
                    sums[k] = 0
    return np.asarray(totals)
