/* SIMD primitives over one native vector of `real`.
 *
 * The compiler flags choose the vector's width and -DHIERFAST_BITS its element.
 * Every primitive gives the same bits in a lane whatever the width.
 */
#ifndef HIERFAST_SIMD_H
#define HIERFAST_SIMD_H

#include <stdint.h>
#include <string.h>

#if HIERFAST_BITS == 32
typedef float real;
typedef int32_t lane_bits;
#define FRACTION_BITS 23
#define TYPED(name) name##_ps
#define TYPED_MASK(name) name##_ps_mask
#else
typedef double real;
typedef int64_t lane_bits;
#define FRACTION_BITS 52
#define TYPED(name) name##_pd
#define TYPED_MASK(name) name##_pd_mask
#endif

#if defined(__AVX512F__)
#define VECTOR_BITS 512
#define X86(name) TYPED(_mm512_##name)
#elif defined(__AVX2__)
#define VECTOR_BITS 256
#define X86(name) TYPED(_mm256_##name)
#elif defined(__SSE2__)
#define VECTOR_BITS 128
#define X86(name) TYPED(_mm_##name)
#else
#define VECTOR_BITS 128
#endif

#ifdef X86
#include <immintrin.h>
#endif

#define LANES (VECTOR_BITS / HIERFAST_BITS)
#define PRIMITIVE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef real vec __attribute__((vector_size(VECTOR_BITS / 8), may_alias));
typedef lane_bits vec_bits __attribute__((vector_size(VECTOR_BITS / 8)));

#define EACH_2(f, s, i) f(s, i), f(s, i + 1)
#define EACH_4(f, s, i) EACH_2(f, s, i), EACH_2(f, s, i + 2)
#define EACH_8(f, s, i) EACH_4(f, s, i), EACH_4(f, s, i + 4)
#if LANES == 2
#define EACH_LANE(f, s) EACH_2(f, s, 0)
#elif LANES == 4
#define EACH_LANE(f, s) EACH_4(f, s, 0)
#elif LANES == 8
#define EACH_LANE(f, s) EACH_8(f, s, 0)
#else
#define EACH_LANE(f, s) EACH_8(f, s, 0), EACH_8(f, s, 8)
#endif

PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE vec load(const real *from) { vec v; memcpy(&v, from, sizeof v); return v; }
PRIMITIVE void store(real *to, vec v) { memcpy(to, &v, sizeof v); }
PRIMITIVE vec bit_or(vec a, vec b) { return (vec)((vec_bits)a | (vec_bits)b); }
PRIMITIVE vec bit_xor(vec a, vec b) { return (vec)((vec_bits)a ^ (vec_bits)b); }
PRIMITIVE vec absolute(vec a) { return (vec)((vec_bits)a & ~(vec_bits)splat(-0.0)); }

/* A mask says yes or no for each lane; `lanes_of` packs it into one bit a lane,
 * and `mask_of` unpacks it. */
#if VECTOR_BITS == 512
typedef __mmask16 mask;
PRIMITIVE mask above(vec a, vec b) { return TYPED_MASK(_mm512_cmp)(a, b, _CMP_GT_OQ); }
PRIMITIVE vec where(mask m, vec yes, vec no) { return X86(mask_blend)(m, no, yes); }
PRIMITIVE unsigned lanes_of(mask m) { return m; }
PRIMITIVE mask mask_of(unsigned lanes) { return lanes; }
#else
typedef vec_bits mask;
PRIMITIVE mask above(vec a, vec b) { return (mask)(a > b); }
PRIMITIVE vec where(mask m, vec yes, vec no) {
    return (vec)((m & (mask)yes) | (~m & (mask)no));
}
PRIMITIVE unsigned lanes_of(mask m) {
#ifdef X86
    return X86(movemask)((vec)m);
#else
    unsigned lanes = 0;
    UNROLLED for (int i = 0; i < LANES; i++) lanes |= m[i] & (1u << i);
    return lanes;
#endif
}
#define LANE_BIT(one, i) one << (i)
PRIMITIVE mask mask_of(unsigned lanes) {
    return ((vec_bits){EACH_LANE(LANE_BIT, 1)} & (lane_bits)lanes) != 0;
}
#endif

/* `minimum` and `maximum` give `b` on a tie or a NaN. `stream` is an aligned store
 * that bypasses the caches; `fence` makes such stores visible to other threads. */
#ifdef X86
PRIMITIVE vec minimum(vec a, vec b) { return X86(min)(a, b); }
PRIMITIVE vec maximum(vec a, vec b) { return X86(max)(a, b); }
PRIMITIVE vec square_root(vec a) { return X86(sqrt)(a); }
PRIMITIVE void stream(real *to, vec v) { X86(stream)(to, v); }
PRIMITIVE void fence(void) { _mm_sfence(); }
#else
PRIMITIVE vec minimum(vec a, vec b) { return where(above(b, a), a, b); }
PRIMITIVE vec maximum(vec a, vec b) { return where(above(a, b), a, b); }
#define LANE_ROOT(a, i) (real)__builtin_sqrt(a[i])
PRIMITIVE vec square_root(vec a) { return (vec){EACH_LANE(LANE_ROOT, a)}; }
PRIMITIVE void stream(real *to, vec v) { store(to, v); }
PRIMITIVE void fence(void) {}
#endif

/* libm is scalar and its last bit differs between systems, so we sum the series. Both take
 * and return only normal numbers. Adding ROUNDER leaves the nearest integer in the low bits. */
#define UNIT ((lane_bits)1 << FRACTION_BITS)
#define ROUNDER splat(1.5 * UNIT)
#define LN_2 splat(0.6931471805599453)

PRIMITIVE vec logarithm(vec x) {
    vec_bits power = ((vec_bits)x - (vec_bits)splat(0.7071067811865476)) >> FRACTION_BITS;
    vec rest = (vec)((vec_bits)x - power * UNIT);
    vec s = (rest - 1) / (rest + 1), sum = splat(0);
    UNROLLED for (int k = FRACTION_BITS / 5; k >= 0; k--)
        sum = sum * (s * s) + splat(2.0 / (2 * k + 1));
    return ((vec)((vec_bits)ROUNDER + power) - ROUNDER) * LN_2 + s * sum;
}

PRIMITIVE vec exponential(vec x) {
    vec power = x * (1 / LN_2) + ROUNDER, rest = x - (power - ROUNDER) * LN_2, sum = splat(1);
    UNROLLED for (int k = FRACTION_BITS / 5 + 3; k > 0; k--)
        sum = sum * (rest * splat(1.0 / k)) + 1;
    return (vec)((vec_bits)sum + ((vec_bits)power - (vec_bits)ROUNDER) * UNIT);
}

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vec_bits){__VA_ARGS__})
#endif

/* Swap the two off-diagonal s x s corners of every 2s x 2s square. */
#define UPPER(s, i) ((i) & (s) ? LANES + (i) - (s) : (i))
#define LOWER(s, i) ((i) & (s) ? LANES + (i) : (i) + (s))
#define SWAP_CORNERS(v, s)                                 \
    UNROLLED for (int i = 0; i < LANES; i++) {             \
        if (i & (s)) continue;                             \
        vec a = v[i], b = v[i + (s)];                      \
        v[i] = SHUFFLE(a, b, EACH_LANE(UPPER, s));         \
        v[i + (s)] = SHUFFLE(a, b, EACH_LANE(LOWER, s));   \
    }

/* Transpose a square of LANES vectors in place. */
PRIMITIVE void transpose(vec *square) {
    SWAP_CORNERS(square, 1)
#if LANES > 2
    SWAP_CORNERS(square, 2)
#endif
#if LANES > 4
    SWAP_CORNERS(square, 4)
#endif
#if LANES > 8
    SWAP_CORNERS(square, 8)
#endif
}

#endif
