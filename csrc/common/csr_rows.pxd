# The sparsity pattern of a SciPy CSR matrix, for use without the GIL.

cimport cython
from libc.stdint cimport int32_t, int64_t


cdef struct CsrRows:
    # Row i stores the columns indices[indptr[i]:indptr[i + 1]].
    const int64_t* indptr
    const int32_t* indices


cdef inline CsrRows borrow_csr(matrix, list arena) except *:
    """Point into a CSR matrix, whose arrays `arena` keeps alive."""
    cdef const int64_t[::1] indptr = matrix.indptr.astype("i8", copy=False)
    cdef const int32_t[::1] indices = matrix.indices.astype("i4", order="C", copy=False)
    arena += indptr, indices
    with cython.boundscheck(False):  # it may be empty
        return CsrRows(&indptr[0], &indices[0])
