# The gain of a split, computed from the labels of the proteins on only one of its sides.
#
# With w the terms' weights, T their totals in a node of weight W, and S those in a side of
# weight V, the sum of squares falls by  sum(w * (S - T * V / W)**2) * W / (V * (W - V)).
# That needs sum(w * S * S) and sum(w * S * T), which a protein changes only at its own terms.
#
# Uses `Members` and `Entry` from sorted_features.pxi.

cdef enum:
    # The proteins that a scan has moved, and those that lack the scanned feature.
    SCANNED, MISSING


cdef struct Term:
    double weight
    double total
    double parts[2]


cdef struct Protein:
    double weight
    double square  # the sum of w over its terms
    double product  # the sum of w * T over them, in the node numbered `seen`
    int64_t seen


cdef struct Side:
    Py_ssize_t size
    double weight
    double square  # sum(w * S * S)
    double product  # sum(w * S * T)
    double shared  # sum(w * S * the MISSING totals)


cdef inline Side joined(Side scanned, Side missing) noexcept nogil:
    return Side(
        scanned.size + missing.size,
        scanned.weight + missing.weight,
        scanned.square + 2 * scanned.shared + missing.square,
        scanned.product + missing.product,
        0,
    )


@cython.final
cdef class Impurity:
    """The label totals of one node. `present[:n_present]` are the terms that it has."""

    cdef list arena
    cdef CsrRows labels
    cdef bint entropy, pure
    cdef Term* terms
    cdef Protein* proteins
    cdef int32_t* counts
    cdef int32_t* present
    cdef double* x_log_x
    cdef Py_ssize_t n_proteins, labels_per_protein, n_present, size, work
    cdef int64_t node
    cdef double weight, square, impurity

    def __init__(self, labels, const double[::1] weights, bint entropy):
        cdef Py_ssize_t t, p, k, n_terms = len(weights)
        self.arena = []
        self.labels = borrow_csr(labels, self.arena)
        self.n_proteins, self.entropy = labels.shape[0], entropy
        self.labels_per_protein = labels.nnz // self.n_proteins + 1
        self.terms = <Term*>allocate_zeros(self.arena, sizeof(Term) * n_terms)
        self.counts = <int32_t*>allocate_zeros(self.arena, 4 * n_terms)
        self.present = <int32_t*>allocate(self.arena, 4 * (n_terms + 1))
        self.proteins = <Protein*>allocate_zeros(self.arena, sizeof(Protein) * self.n_proteins)
        self.x_log_x = <double*>allocate_zeros(self.arena, 8 * self.n_proteins)
        for t in range(n_terms):
            self.terms[t].weight = weights[t]
        for p in range(self.n_proteins):
            self.x_log_x[p] = p * log(p) if p else 0
            for k in range(self.labels.indptr[p], self.labels.indptr[p + 1]):
                self.proteins[p].square += weights[self.labels.indices[k]]

    cdef void empty(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_present):
            self.terms[self.present[i]].total = self.counts[self.present[i]] = 0
        self.weight = self.size = self.n_present = 0

    cdef void count(self, Members group, int sign) noexcept nogil:
        """Add a `group` of proteins to the node, or with `sign` -1 take it away."""
        cdef Py_ssize_t i, k, p, t, n = self.n_present
        cdef double weight
        for i in range(group.start, group.stop):
            p = group.proteins[i]
            weight = sign * self.proteins[p].weight
            self.weight += weight
            for k in range(self.labels.indptr[p], self.labels.indptr[p + 1]):
                t = self.present[n] = self.labels.indices[k]
                n += self.counts[t] == 0
                self.counts[t] += sign
                self.terms[t].total += weight
        self.size += sign * (group.stop - group.start)
        self.n_present = n
        self.summarise()

    cdef void summarise(self) noexcept nogil:
        cdef Py_ssize_t i, t, n = 0, n_universal = 0
        cdef double square = 0, impurity = 0
        cdef Term* term
        for i in range(self.n_present):
            t = self.present[n] = self.present[i]
            term = &self.terms[t]
            n += self.counts[t] > 0
            n_universal += self.counts[t] == self.size
            term.total *= self.counts[t] > 0  # subtraction may leave a rounding error
            square += term.weight * term.total * term.total
            if self.entropy:
                impurity += term.weight * self.information(term.total, self.weight)
            else:
                impurity += term.weight * term.total * (self.weight - term.total)
        self.n_present, self.pure, self.square = n, n == n_universal, square
        self.impurity = impurity if self.entropy else impurity / self.weight
        self.node += 1
        self.work += n

    cdef inline void prefetch_proteins(self, Py_ssize_t soon, Py_ssize_t later) noexcept nogil:
        """Prefetch the data of two proteins that a scan will move, as their order is random."""
        cdef Py_ssize_t k
        prefetch(self.proteins + later)
        prefetch(self.labels.indptr + later)
        for k in range(0, 64, 16):
            prefetch(self.labels.indices + self.labels.indptr[soon] + k)

    cdef inline void move(self, Side* side, Py_ssize_t p, int part) noexcept nogil:
        """Add protein `p` to `side`, whose totals are the terms' `part`."""
        cdef Protein* protein = &self.proteins[p]
        cdef const int32_t* first = self.labels.indices + self.labels.indptr[p]
        cdef Py_ssize_t k, n = self.labels.indptr[p + 1] - self.labels.indptr[p]
        cdef double weight = protein.weight, own = 0, shared = 0, product = 0
        cdef Term* term
        if protein.seen != self.node:
            for k in range(n):
                product += self.terms[first[k]].weight * self.terms[first[k]].total
            protein.product, protein.seen = product, self.node
        for k in range(n):
            term = &self.terms[first[k]]
            own += term.weight * term.parts[part]
            shared += term.weight * term.parts[MISSING]
            term.parts[part] += weight
        side.size += 1
        side.weight += weight
        side.square += weight * (2 * own + weight * protein.square)
        side.product += weight * protein.product
        side.shared += weight * shared
        self.work += n + 1

    cdef inline void clear(self, const Entry* entries, Py_ssize_t n, int part) noexcept nogil:
        """Zero one `part` of the totals, through its `entries` or all terms, whichever is less."""
        cdef Py_ssize_t i, k, p
        if n * self.labels_per_protein > self.n_present:
            for i in range(self.n_present):
                self.terms[self.present[i]].parts[part] = 0
            return
        for i in range(n):
            p = entries[i].protein
            for k in range(self.labels.indptr[p], self.labels.indptr[p + 1]):
                self.terms[self.labels.indices[k]].parts[part] = 0

    cdef inline double gain(self, Side side, bint with_missing) noexcept nogil:
        """The fall in impurity when `side` is split from the rest of the node."""
        cdef double rest = self.weight - side.weight, fraction = side.weight / self.weight
        cdef double left = 0, total
        cdef Py_ssize_t i
        cdef Term* term
        if fraction > 1 - 1e-9:  # what remains is lost in the rounding
            return -INFINITY
        if not self.entropy:
            return (
                side.square - fraction * (2 * side.product - fraction * self.square)
            ) / (fraction * rest)
        for i in range(self.n_present):
            term = &self.terms[self.present[i]]
            total = term.parts[SCANNED] + with_missing * term.parts[MISSING]
            left += term.weight * (
                self.information(total, side.weight) + self.information(term.total - total, rest)
            )
        self.work += 4 * self.n_present
        return self.impurity - left

    cdef inline double information(self, double part, double whole) noexcept nogil:
        """`whole` times the binary entropy of ``part / whole``."""
        return self.times_log(whole) - self.times_log(part) - self.times_log(whole - part)

    cdef inline double times_log(self, double x) noexcept nogil:
        if 0 <= x < self.n_proteins and x == <Py_ssize_t>x:
            return self.x_log_x[<Py_ssize_t>x]
        return x * log(x) if x > 0 else 0
