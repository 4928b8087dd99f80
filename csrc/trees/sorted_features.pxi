# The values that one feature takes in a node, in ascending order.
#
# The values were ranked once for the whole forest. So sorting a node's values only takes
# setting a bit for each rank and reading the bits back. Uses nothing from the other includes.

cdef struct Ranks:
    uint64_t* words  # a bit for each rank
    uint64_t* groups  # a bit for each word that is not 0
    Py_ssize_t n_groups


cdef inline void mark(Ranks ranks, uint64_t rank) noexcept nogil:
    ranks.words[rank >> 6] |= <uint64_t>1 << (rank & 63)
    ranks.groups[rank >> 12] |= <uint64_t>1 << (rank >> 6 & 63)


cdef inline Py_ssize_t drain(Ranks ranks, int64_t* out) noexcept nogil:
    """Move the marked ranks to `out`, ascending, and count them."""
    cdef Py_ssize_t g, w, n = 0
    cdef uint64_t group, word
    for g in range(ranks.n_groups):
        group, ranks.groups[g] = ranks.groups[g], 0
        while group:
            w = 64 * g + lowest_bit(group)
            group &= group - 1
            word, ranks.words[w] = ranks.words[w], 0
            while word:
                out[n] = 64 * w + lowest_bit(word)
                word &= word - 1
                n += 1
    return n


cdef struct Entry:
    double value
    int32_t protein


cdef struct Column:
    Entry* entries  # ascending, and then the missing values
    Py_ssize_t n_known, n_entries
    Py_ssize_t zeros  # the entry that stands for all the zeros of a sparse feature, or -1


cdef struct Members:
    # A node has proteins[start:stop], and protein p is at proteins[positions[p]].
    int32_t* proteins
    int32_t* positions
    Py_ssize_t start, stop


cdef class Columns:
    """`candidates[:n_candidates]` are the features that may still split the open node."""

    cdef list arena
    cdef Ranks marked
    cdef int64_t* ascending
    cdef int32_t* candidates
    cdef Py_ssize_t n_features, n_candidates

    cdef reserve(self, Py_ssize_t n_ranks, Py_ssize_t n_features):
        self.arena = []
        self.n_features = n_features
        self.marked.n_groups = n_ranks // 4096 + 1
        self.marked.groups = <uint64_t*>allocate_zeros(self.arena, 8 * self.marked.n_groups)
        self.marked.words = <uint64_t*>allocate_zeros(self.arena, 8 * 64 * self.marked.n_groups)
        self.ascending = <int64_t*>allocate(self.arena, 8 * n_ranks)
        self.candidates = <int32_t*>allocate(self.arena, 4 * n_features)

    cdef void open(self, Members node) noexcept nogil:
        """Get ready to `gather` from `node`, and from ever smaller parts of it."""

    cdef void gather(self, int32_t feature, Members node, Column* column) noexcept nogil:
        """Fill in the entries of `column`, all but `n_known`."""


@cython.final
cdef class DenseColumns(Columns):
    """Protein ``p`` has ``values[f, ranks[f, p]]`` for feature ``f``."""

    cdef const double[:, ::1] values
    cdef const int32_t[:, ::1] ranks
    cdef int32_t* protein_at

    def __init__(self, values, ranks):
        self.values, self.ranks = values, ranks
        self.reserve(ranks.shape[1], ranks.shape[0])
        self.protein_at = <int32_t*>allocate(self.arena, 4 * ranks.shape[1])

    cdef void open(self, Members node) noexcept nogil:
        self.n_candidates = self.n_features

    cdef void gather(self, int32_t feature, Members node, Column* column) noexcept nogil:
        cdef const int32_t* ranks = &self.ranks[feature, 0]
        cdef const double* values = &self.values[feature, 0]
        cdef Py_ssize_t i, rank
        for i in range(node.start, node.stop):
            rank = ranks[node.proteins[i]]
            self.protein_at[rank] = node.proteins[i]
            mark(self.marked, rank)
        column.n_entries, column.zeros = drain(self.marked, self.ascending), -1
        for i in range(column.n_entries):
            rank = self.ascending[i]
            column.entries[i] = Entry(values[rank], self.protein_at[rank])


@cython.final
cdef class SparseColumns(Columns):
    """`values`, `features` and `proteins` list what is not 0, by feature and then by value.

    Protein ``p`` has the entries ``ranks[starts[p]:starts[p + 1]]`` of that list.
    """

    cdef const double[::1] values
    cdef const int32_t[::1] features, proteins
    cdef const int64_t[::1] starts, ranks
    cdef int64_t* first  # a candidate has ascending[first[f]:last[f]]
    cdef int64_t* last

    def __init__(self, values, features, proteins, starts, ranks, n_features):
        self.values, self.features, self.proteins = values, features, proteins
        self.starts, self.ranks = starts, ranks
        self.reserve(len(ranks), n_features)
        self.first = <int64_t*>allocate(self.arena, 8 * n_features)
        self.last = <int64_t*>allocate(self.arena, 8 * n_features)

    cdef void open(self, Members node) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef int32_t feature = -1
        for i in range(node.start, node.stop):
            for k in range(self.starts[node.proteins[i]], self.starts[node.proteins[i] + 1]):
                mark(self.marked, self.ranks[k])
        self.n_candidates = 0
        for i in range(drain(self.marked, self.ascending)):
            if self.features[self.ascending[i]] != feature:
                feature = self.candidates[self.n_candidates] = self.features[self.ascending[i]]
                self.n_candidates += 1
                self.first[feature] = i
            self.last[feature] = i + 1

    cdef void gather(self, int32_t feature, Members node, Column* column) noexcept nogil:
        cdef int64_t* ranks = self.ascending + self.first[feature]
        cdef Py_ssize_t i, rank, n = 0
        # Proteins that have left the node are dropped for good.
        for i in range(self.last[feature] - self.first[feature]):
            rank = ranks[n] = ranks[i]
            column.entries[n] = Entry(self.values[rank], self.proteins[rank])
            n += node.start <= node.positions[self.proteins[rank]] < node.stop
        self.last[feature] = self.first[feature] + n
        column.n_entries, column.zeros = n, -1
        if n < node.stop - node.start:
            while n and not column.entries[n - 1].value < 0:
                column.entries[n] = column.entries[n - 1]
                n -= 1
            column.entries[n] = Entry(0, -1)
            column.n_entries += 1
            column.zeros = n
