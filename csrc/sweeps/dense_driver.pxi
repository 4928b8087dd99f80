# The driver for dense matrices.
#
# Uses `Driver` from tile.pxi.

cdef enum:
    LINE = 64 // sizeof(real)  # scores in a cache line
    STRIP = 64  # columns that go out together, a whole number of lines
    AHEAD = 24  # how many columns ahead a column-major matrix is fetched


cdef struct Batch:
    # Some consecutive proteins of a matrix. Strides count scores, and one of them is 1.
    real* first
    Py_ssize_t protein_stride
    Py_ssize_t column_stride
    Py_ssize_t n_proteins


cdef inline Batch slice_rows(Batch batch, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    batch.first += start * batch.protein_stride
    batch.n_proteins = max(0, min(batch.n_proteins - start, count))
    return batch


cdef Batch borrow_dense(const real[:, :] matrix):
    return Batch(
        <real*>&matrix[0, 0],
        matrix.strides[0] // <Py_ssize_t>sizeof(real),
        matrix.strides[1] // <Py_ssize_t>sizeof(real) if matrix.shape[1] > 1 else 1,
        matrix.shape[0],
    )


cdef inline vec range_error(vec v, vec low, vec high) noexcept nogil:
    """Nonzero bits, other than the sign, in each lane that is NaN or outside [low, high]."""
    return bit_xor(v, minimum(maximum(v, low), high))


cdef inline void stream_out(real* target, const real* source, Py_ssize_t n) noexcept nogil:
    """Copy `n` scores. Whole cache lines are written with non-temporal stores."""
    cdef Py_ssize_t head = min(n, <Py_ssize_t>(-<uintptr_t>target % 64 // sizeof(real)))
    cdef Py_ssize_t tail = n - (n - head) % LINE, k = head
    if head:
        memcpy(target, source, head * sizeof(real))
    while k < tail:
        stream(target + k, load(source + k))
        k += LANES
    if tail < n:
        memcpy(target + tail, source + tail, (n - tail) * sizeof(real))


@cython.final
cdef class DenseDriver(Driver):
    """Runs steps on matrices whose columns are those of the plan.

    Scores must lie in [low, high]. With `streaming`, results bypass the caches.
    `n_tiles` tiles are moved at a time, so that a column-major matrix is read in
    runs longer than one vector.
    """

    cdef const int32_t[::1] column_slots
    cdef const int32_t[:, ::1] merged
    cdef Py_ssize_t n_columns
    cdef Py_ssize_t n_tiles
    cdef vec* tiles
    cdef real* stage
    cdef real low, high
    cdef bint streaming
    cdef bint out_of_range

    def __init__(self, plan, steps, real low, real high, bint streaming, int tile_bytes):
        Driver.__init__(self, plan, steps)
        self.column_slots = plan.column_slots
        self.merged = plan.merged
        self.n_columns = self.column_slots.shape[0]
        self.n_tiles = max(1, min(256 // LINE, tile_bytes // <int>sizeof(vec) // self.n_columns))
        self.tiles = <vec*>allocate(self.arena, self.n_tiles * self.n_columns * sizeof(vec))
        self.stage = <real*>allocate(self.arena, max(LINE + STRIP, self.n_tiles) * sizeof(vec))
        self.low, self.high = low, high
        self.streaming = streaming

    def run(self, const real[:, :] scores, real[:, :] out, int64_t first_protein):
        """Sweep `scores` into `out`, if there is one. False if a score is out of range."""
        cdef Batch source = borrow_dense(scores)
        cdef Batch target = Batch(NULL, 0, 1, 0) if out is None else borrow_dense(out)
        cdef Batch done = slice_rows(target, 0, 0), todo
        cdef Py_ssize_t start = 0, size = self.n_tiles * LANES, t
        self.out_of_range = False
        with nogil:
            while True:
                todo = slice_rows(source, start, size)
                self.exchange(done, todo)
                if self.out_of_range or not todo.n_proteins:
                    break
                for t in range((todo.n_proteins + LANES - 1) // LANES):
                    self.tile.scores = self.tiles + t * self.n_columns
                    self.tile.first_protein = first_protein + start + t * LANES
                    self.tile.n_proteins = slice_rows(todo, t * LANES, LANES).n_proteins
                    self.sweep()
                done = slice_rows(target, start, size)
                start += size
            fence()
        self.raise_failure()
        return not self.out_of_range

    cdef void sweep(self) noexcept nogil:
        """Run the steps, with the columns that name one term acting as one."""
        cdef vec* q = self.tile.scores
        cdef Py_ssize_t k
        for k in range(self.merged.shape[0]):
            q[self.merged[k, 0]] = maximum(q[self.merged[k, 0]], q[self.merged[k, 1]])
        self.run_steps()
        for k in range(self.merged.shape[0]):
            q[self.merged[k, 1]] = q[self.merged[k, 0]]

    cdef void exchange(self, Batch done, Batch todo) noexcept nogil:
        """Empty the tiles into `done` and fill them from `todo`."""
        cdef Batch none = slice_rows(done, 0, 0)
        cdef bint done_by_row = done.column_stride == 1, todo_by_row = todo.column_stride == 1
        cdef Py_ssize_t t
        if not done_by_row:
            self.exchange_columns(done, none if todo_by_row else todo)
        for t in range(self.n_tiles):
            self.exchange_rows(
                self.tiles + t * self.n_columns,
                slice_rows(done, t * LANES, LANES) if done_by_row else none,
                slice_rows(todo, t * LANES, LANES) if todo_by_row else none,
            )
        if done_by_row and not todo_by_row:
            self.exchange_columns(none, todo)

    cdef void exchange_rows(self, vec* q, Batch done, Batch todo) noexcept nogil:
        """Transpose one tile out and the next in, in one pass.

        Reads and writes then overlap as they do in a copy, and each vector of the
        tile is fetched once for both.
        """
        cdef const int32_t* slots = &self.column_slots[0]
        cdef real* stage = self.stage + LINE
        cdef real* rows[LANES]
        cdef vec[LANES] square
        cdef vec low = splat(self.low), high = splat(self.high), errors = splat(0)
        cdef Py_ssize_t n_columns = self.n_columns, strip = 0, column, stop
        cdef int lane
        if not done.n_proteins and not todo.n_proteins:
            return
        if done.n_proteins + todo.n_proteins == 1:
            self.exchange_one(q, done, todo)
            return
        for lane in range(LANES):
            # Idle lanes repeat the last protein.
            rows[lane] = todo.first + min(lane, todo.n_proteins - 1) * todo.protein_stride
        while strip < n_columns:
            column, stop = strip, min(strip + STRIP, n_columns)
            while column + LANES <= stop:
                if column + 3 * LANES <= n_columns:
                    for lane in range(LANES):
                        prefetch(q + slots[column + 2 * LANES + lane])
                if done.n_proteins:
                    for lane in range(LANES):
                        square[lane] = q[slots[column + lane]]
                    transpose(square)
                    for lane in range(LANES):
                        store(stage + lane * (LINE + STRIP) + column - strip, square[lane])
                if todo.n_proteins:
                    for lane in range(LANES):
                        prefetch(rows[lane] + column + 4 * LINE)
                        square[lane] = load(rows[lane] + column)
                        errors = bit_or(errors, range_error(square[lane], low, high))
                    transpose(square)
                    for lane in range(LANES):
                        q[slots[column + lane]] = square[lane]
                column += LANES
            for column in range(column, stop):
                for lane in range(done.n_proteins):
                    stage[lane * (LINE + STRIP) + column - strip] = (<real*>&q[slots[column]])[lane]
                if todo.n_proteins:
                    for lane in range(LANES):
                        (<real*>&q[slots[column]])[lane] = rows[lane][column]
                    errors = bit_or(errors, range_error(q[slots[column]], low, high))
            self.write_strip(done, strip, stop)
            strip = stop
        self.check_range(errors)

    cdef void exchange_one(self, vec* q, Batch done, Batch todo) noexcept nogil:
        """Move a lone protein, which needs no transposing."""
        cdef const int32_t* slots = &self.column_slots[0]
        cdef vec low = splat(self.low), high = splat(self.high), errors = splat(0)
        cdef Py_ssize_t column
        for column in range(self.n_columns * done.n_proteins):
            done.first[column] = (<real*>&q[slots[column]])[0]
        for column in range(self.n_columns * todo.n_proteins):
            q[slots[column]] = splat(todo.first[column])
            errors = bit_or(errors, range_error(q[slots[column]], low, high))
        self.check_range(errors)

    cdef void write_strip(self, Batch done, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Write the staged columns from `start` to `stop`.

        Streaming pays only for whole cache lines, so each row holds back its last,
        partial line in front of the next strip.
        """
        cdef real* staged
        cdef real* row
        cdef Py_ssize_t lane, held, first, last
        for lane in range(done.n_proteins):
            staged = self.stage + lane * (LINE + STRIP) + LINE
            row = done.first + lane * done.protein_stride
            if not self.streaming:
                memcpy(row + start, staged, (stop - start) * sizeof(real))
                continue
            held = <uintptr_t>row % 64 // sizeof(real)
            first = start - held if start else 0
            last = stop - held if stop < self.n_columns else stop
            stream_out(row + first, staged + first - start, last - first)
            memcpy(staged - LINE, staged + STRIP - LINE, LINE * sizeof(real))

    cdef void exchange_columns(self, Batch done, Batch todo) noexcept nogil:
        """Move each column's run of proteins out of all the tiles, and the next run in."""
        cdef vec low = splat(self.low), high = splat(self.high), errors = splat(0)
        cdef Py_ssize_t n_whole = todo.n_proteins // LANES, rest = todo.n_proteins % LANES
        cdef Py_ssize_t n_columns = self.n_columns, column, t
        cdef real* stage = self.stage
        cdef real* run
        cdef vec* q
        for column in range(n_columns):
            if column + AHEAD < n_columns:
                self.fetch_ahead(done, todo, column + AHEAD)
            q = self.tiles + self.column_slots[column]
            for t in range((done.n_proteins + LANES - 1) // LANES):
                store(stage + t * LANES, q[t * n_columns])
            run = todo.first + column * todo.column_stride
            for t in range(n_whole):
                q[0] = load(run + t * LANES)
                errors = bit_or(errors, range_error(q[0], low, high))
                q += n_columns
            if rest:
                q[0] = splat(0)
                memcpy(q, run + n_whole * LANES, rest * sizeof(real))
                errors = bit_or(errors, range_error(q[0], low, high))
            run = done.first + column * done.column_stride
            if self.streaming:
                stream_out(run, stage, done.n_proteins)
            elif done.n_proteins:
                memcpy(run, stage, done.n_proteins * sizeof(real))
        self.check_range(errors)

    cdef inline void fetch_ahead(self, Batch done, Batch todo, Py_ssize_t column) noexcept nogil:
        cdef real* run = todo.first + column * todo.column_stride
        cdef Py_ssize_t t
        for t in range(todo.n_proteins // LINE + 1):
            prefetch(run + t * LINE)
        for t in range(self.n_tiles):
            prefetch(self.tiles + t * self.n_columns + self.column_slots[column])
        run = done.first + column * done.column_stride
        if <uintptr_t>run % 64:  # then the lines at its ends cannot be streamed
            prefetch(run)
            prefetch(run + done.n_proteins - 1)

    cdef inline void check_range(self, vec errors) noexcept nogil:
        cdef real[LANES] lanes
        cdef int lane
        store(lanes, absolute(errors))
        for lane in range(LANES):
            self.out_of_range |= lanes[lane] != 0
