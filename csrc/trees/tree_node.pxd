# A node of a fitted tree, as the growing and the predicting kernels share it.

from libc.stdint cimport int16_t, int32_t, int64_t


cdef struct Node:
    # It matches the `NODE` dtype in `hierfast.learn.forest`, which describes the fields.
    double threshold
    int64_t next
    int32_t feature
    int16_t any_missing, missing_left
    int32_t size
    float gain
