# The declarations of pooling.pyx, which the sweeps call without the GIL.

cimport cython
from libc.stdint cimport int32_t

from adjacent_violators cimport HeapEntry, Pooled
from min_cuts cimport Network
from isotonic_problem cimport Problem


@cython.final
cdef class Pool:
    cdef Problem problem
    cdef list arena
    cdef Pooled* pooled
    cdef HeapEntry* heap
    cdef Network network
    cdef int32_t* edges
    cdef int32_t* leader
    cdef int32_t* sizes
    cdef int32_t* members

    cdef void solve(self, bint exact) noexcept nogil
    cdef void approximate(self) noexcept nogil
    cdef void project(self) noexcept nogil
    cdef int choose_forest(self) noexcept nogil
    cdef int repair(self, bint everything) noexcept nogil
