"""What this processor and its operating system can run."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define CPU_HAS(feature) (__builtin_cpu_supports(feature) != 0)
    #else
    #define CPU_HAS(feature) 0
    #endif
    #define HAS_AVX2 CPU_HAS("avx2")
    #define HAS_AVX512 (CPU_HAS("avx512f") && CPU_HAS("avx512dq"))
    """
    bint HAS_AVX2
    bint HAS_AVX512


def instruction_sets():
    """The instruction sets that run here, widest first."""
    supported = {"avx512": HAS_AVX512, "avx2": HAS_AVX2, "baseline": True}
    return [name for name in supported if supported[name]]
