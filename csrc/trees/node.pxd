from libc.stdint cimport int16_t, int32_t, int64_t


cdef extern from *:
    void prefetch "__builtin_prefetch" (const void* address) noexcept nogil


cdef struct Node:
    # `hierfast.learn.trees.arrays.NODE` describes the fields.
    double threshold
    int64_t next
    int32_t feature
    int16_t any_missing, missing_left
    int32_t size
    float gain
