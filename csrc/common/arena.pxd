# Working memory. An arena is a Python list of buffers, which are freed together with it.

from libc.stdint cimport uintptr_t
from libc.string cimport memset


cdef inline void* allocate(list arena, Py_ssize_t size) except NULL:
    """Uninitialised memory that starts on a cache line and lives as long as `arena`."""
    from numpy import empty

    cdef unsigned char[::1] block = empty(size + 64, "u1")
    arena.append(block)
    return <void*>((<uintptr_t>&block[0] + 63) & ~<uintptr_t>63)


cdef inline void* allocate_zeros(list arena, Py_ssize_t size) except NULL:
    return memset(allocate(arena, size), 0, size)
