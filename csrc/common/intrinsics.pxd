# The scalar builtins of GCC and Clang. The vector primitives are in simd.pxd.

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    """
    /* Without the empty statement, GCC drops the calls to a function that only prefetches. */
    static inline __attribute__((always_inline)) void prefetch(const void *address) {
        __builtin_prefetch(address, 0, 3);
        __asm__ volatile("");
    }
    #define highest_bit(word) (63 - __builtin_clzll(word))
    """
    void prefetch(const void* address)

    # The index of the lowest and of the highest set bit. The word must not be 0.
    int lowest_bit "__builtin_ctzll" (uint64_t word)
    int highest_bit(uint64_t word)
