cimport cython
from libc.stdint cimport int32_t, int64_t


cdef struct Rows:
    # Protein i has terms[start[i]:start[i + 1]].
    const int64_t* start
    const int32_t* terms


cdef inline Rows rows_of(matrix, list arena) except *:
    """Point into a CSR matrix, whose arrays `arena` keeps alive."""
    cdef const int64_t[::1] start = matrix.indptr.astype("i8", copy=False)
    cdef const int32_t[::1] terms = matrix.indices.astype("i4", order="C", copy=False)
    arena += start, terms
    with cython.boundscheck(False):  # it may be empty
        return Rows(&start[0], &terms[0])
