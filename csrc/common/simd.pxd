# The vector primitives of simd.h. A `vec` holds LANES numbers of type `real`.

cdef extern from "simd.h" nogil:
    enum: LANES

    # Cython only has to know that these take arithmetic. The C compiler sees
    # float or double, and a vector of them.
    ctypedef double real
    ctypedef double vec
    ctypedef int mask

    vec splat(real x)
    vec load(const real* source)
    void store(real* target, vec v)
    void stream(real* target, vec v)
    void fence()

    vec minimum(vec a, vec b)
    vec maximum(vec a, vec b)
    vec absolute(vec a)
    vec square_root(vec a)
    vec logarithm(vec a)
    vec exponential(vec a)
    vec bit_or(vec a, vec b)
    vec bit_xor(vec a, vec b)

    mask above(vec a, vec b)
    vec where(mask condition, vec yes, vec no)
    unsigned lanes_of(mask condition)
    mask mask_of(unsigned lanes)

    void transpose(vec* square)
