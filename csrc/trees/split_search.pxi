# The search for a node's best split.
#
# A scan moves proteins, one by one, from one end of a sorted feature to the scanned side. It
# stops before the zeros of a sparse feature, so those cost nothing.
#
# Uses `Columns`, `Column`, `Entry` and `Members` from sorted_features.pxi, and `Impurity`,
# `Side` and `joined` from impurity.pxi.

cdef struct Split:
    double gain, threshold
    int32_t feature
    # The scanned side has entries[start:stop] of the column, and perhaps the missing ones.
    Py_ssize_t start, stop
    bint scanned_left, with_missing


cdef inline double between(double low, double high, double fraction) noexcept nogil:
    """A threshold a `fraction` of the way from `low` to `high`. It always separates the two."""
    cdef double threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


@cython.final
cdef class Splitter:
    """Leaves the best split among some random features in `best`, and its column in `chosen`."""

    cdef Columns columns
    cdef Impurity labels
    cdef object pause
    cdef Py_ssize_t max_features, min_leaf
    cdef bint random
    cdef uint64_t state
    cdef Column column, chosen
    cdef Side missing
    cdef Split best
    cdef int32_t feature

    def __init__(self, Columns columns, Impurity labels, limits, pause):
        cdef Py_ssize_t size = sizeof(Entry) * (labels.n_proteins + 1)
        self.columns, self.labels, self.pause = columns, labels, pause
        self.max_features, self.min_leaf = limits.max_features, limits.min_samples_leaf
        self.random = limits.random
        self.column.entries = <Entry*>allocate(labels.arena, size)
        self.chosen.entries = <Entry*>allocate(labels.arena, size)

    cdef void seed(self, uint64_t seed) noexcept nogil:
        cdef Py_ssize_t i
        self.state = seed
        for i in range(self.columns.n_features):
            self.columns.candidates[i] = i

    cdef inline double uniform(self) noexcept nogil:
        """The next number in [0, 1) of SplitMix64."""
        self.state += 0x9E3779B97F4A7C15ULL
        cdef uint64_t bits = (self.state ^ self.state >> 30) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
        return ((bits ^ bits >> 31) >> 11) / 9007199254740992.0

    cdef int search(self, Members node) except -1 nogil:
        """Try `max_features` non-constant features, and more until one gives a split.

        Returns whether a split was found.
        """
        cdef int32_t* features = self.columns.candidates
        cdef Py_ssize_t k, n_tried = 0
        self.best.feature, self.best.gain = -1, -1e-6 * self.labels.impurity
        while n_tried < self.columns.n_candidates and (
            n_tried < self.max_features or self.best.feature < 0
        ):
            k = n_tried + <Py_ssize_t>(self.uniform() * (self.columns.n_candidates - n_tried))
            self.feature = features[k]
            self.columns.gather(self.feature, node, &self.column)
            self.labels.work += self.column.n_entries
            if self.varies():
                features[k], features[n_tried] = features[n_tried], self.feature
                n_tried += 1
                self.try_column()
            else:
                self.columns.n_candidates -= 1
                features[k] = features[self.columns.n_candidates]
                features[self.columns.n_candidates] = self.feature
            if self.best.feature == self.feature:
                self.column, self.chosen = self.chosen, self.column
            self.check_interrupt()
        return self.best.feature >= 0

    cdef inline int check_interrupt(self) except -1 nogil:
        """Call `pause` every few hundredths of a second, so that Ctrl-C can stop the work."""
        if self.labels.work > 1 << 24:
            self.labels.work = 0
            with gil:
                self.pause()
        return 0

    cdef bint varies(self) noexcept nogil:
        """Find `n_known`, and whether the column could split this node or a part of it."""
        cdef Entry* entries = self.column.entries
        cdef Py_ssize_t n = self.column.n_entries
        while n and isnan(entries[n - 1].value):
            n -= 1
        self.column.n_known = n
        if n == 0 or self.column.zeros >= 0 and self.column.n_entries <= self.min_leaf:
            return False
        return n < self.column.n_entries or entries[0].value < entries[n - 1].value

    cdef int try_column(self) except -1 nogil:
        cdef Entry* entries = self.column.entries
        cdef Py_ssize_t i, n = self.column.n_known, zeros = self.column.zeros
        cdef double threshold
        self.missing = Side(0, 0, 0, 0, 0)
        for i in range(n, self.column.n_entries):
            self.labels.move(&self.missing, entries[i].protein, MISSING)
        if self.missing.size and self.improves(self.missing, True):
            self.best = Split(self.best.gain, INFINITY, self.feature, 0, 0, False, True)
        if entries[0].value == entries[n - 1].value:
            pass
        elif self.random:
            threshold, i = between(entries[0].value, entries[n - 1].value, self.uniform()), 0
            while entries[i].value <= threshold:
                i += 1
            if zeros >= i or zeros < 0 and 2 * i < n:
                self.scan(0, i, 1, threshold)
            else:
                self.scan(n - 1, i - 1, -1, threshold)
        else:
            if zeros < 0:  # likewise, avoid scanning a long run of equal values
                zeros = 0 if entries[0].value == entries[n // 2].value else n - 1
            self.scan(0, zeros, 1, NAN)
            self.scan(n - 1, zeros, -1, NAN)
        self.labels.clear(entries + n, self.missing.size, MISSING)
        return 0

    cdef int scan(
        self, Py_ssize_t first, Py_ssize_t end, Py_ssize_t step, double threshold
    ) except -1 nogil:
        """Scan the entries from `first` up to `end`, and try a split wherever the value changes.

        The random splitter tries only its `threshold`, which lies just before `end`.
        """
        cdef Entry* entries = self.column.entries
        cdef Side tried, side = Side(0, 0, 0, 0, 0)
        cdef Py_ssize_t i = first, most = self.labels.size - self.min_leaf, cut
        cdef double last = entries[end].value
        cdef int with_missing
        while entries[i].value != last and side.size < most:
            if (end - i) * step > 8:
                self.labels.prefetch_proteins(
                    entries[i + 3 * step].protein, entries[i + 8 * step].protein
                )
            self.labels.move(&side, entries[i].protein, SCANNED)
            i += step
            if i != end if self.random else entries[i].value == entries[i - step].value:
                continue
            for with_missing in range(1 + (self.missing.size > 0)):
                tried = joined(side, self.missing) if with_missing else side
                if self.improves(tried, with_missing):
                    cut = i + (step < 0)
                    if not self.random:
                        threshold = between(entries[cut - 1].value, entries[cut].value, 0.5)
                    self.best = Split(
                        self.best.gain,
                        threshold,
                        self.feature,
                        0 if step > 0 else cut,
                        cut if step > 0 else first + 1,
                        step > 0,
                        with_missing,
                    )
            self.check_interrupt()
        self.labels.clear(entries + (0 if step > 0 else i + 1), side.size, SCANNED)
        return 0

    cdef inline bint improves(self, Side side, bint with_missing) noexcept nogil:
        """Raise the best gain to that of `side`, if that is allowed and higher."""
        if side.size < self.min_leaf or self.labels.size - side.size < self.min_leaf:
            return False
        cdef double gain = self.labels.gain(side, with_missing)
        # With this margin the first of two tied splits wins, however the sums were rounded.
        if not gain > self.best.gain + 1e-11 * self.labels.impurity:
            return False
        self.best.gain = gain
        return True
