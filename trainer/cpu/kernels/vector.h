/* The widest vector of the instruction set that this folder is being compiled for (make/cpu.mk). */
#ifndef TRAINER_CPU_KERNELS_VECTOR_H
#define TRAINER_CPU_KERNELS_VECTOR_H

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX2__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

enum { CACHE_LINE_BYTES = 64 };

/* For functions whose constant arguments must shape the code that they become. */
#define INLINE static inline __attribute__((always_inline))
/* For loops of constant length over values that should live in registers. With a sanitizer's checks in every
 * copy they would take minutes to compile. */
#ifdef __SANITIZE_ADDRESS__
#define FOR_UNROLLED(...) for (__VA_ARGS__)
#else
#define FOR_UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#endif

/* Declares `lane`, for the maths of one element to be applied to the lanes of vectors all at once. */
#define FOR_LANES(lane) \
    _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++) /* NOLINT(*-parentheses) */

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef float UnalignedVector __attribute__((vector_size(sizeof(Vector)), aligned(sizeof(float))));
typedef uint32_t VectorWords __attribute__((vector_size(sizeof(Vector))));

/* Room for `count` elements, rounded up to an odd number of cache lines. Arrays that lie that far apart do
 * not compete for the same sets of the cache. */
static inline int64_t padded_stride(int64_t count)
{
    const int64_t line = CACHE_LINE_BYTES / sizeof(float);
    return ((count + line - 1) / line | 1) * line;
}

INLINE Vector vector_load(const float *from)
{
    return *(const UnalignedVector *)from;
}

INLINE void vector_store(float *to, Vector value)
{
    *(UnalignedVector *)to = value;
}

INLINE Vector vector_of(float value)
{
    return value -
           (Vector){0}; /* which compilers know to leave even a zero's sign, and so make a broadcast */
}

/* Lane l is lane lanes[l] % (2 * LANES) of `a` and `b` laid end to end. */
INLINE Vector vector_shuffle(Vector a, Vector b, VectorWords lanes)
{
#ifdef __clang__
    Vector chosen;
    for (int lane = 0; lane < LANES; lane++)
        chosen[lane] = (lanes[lane] & LANES ? b : a)[lanes[lane] % LANES];
    return chosen;
#else
    return __builtin_shuffle(a, b, lanes);
#endif
}

/* Each round swaps one bit of the row's index with that of the column's. */
INLINE void vector_transpose(Vector square[LANES])
{
    FOR_UNROLLED (int round = 0; round < __builtin_ctz(LANES); round++) {
        const int bit = 1 << round;
        VectorWords lower = {0};
        FOR_UNROLLED (int lane = 0; lane < LANES; lane++)
            lower[lane] = lane & bit ? LANES + lane - bit : lane;
        FOR_UNROLLED (int row = 0; row < LANES; row++) {
            if (row & bit)
                continue;
            Vector upper = square[row];
            square[row] = vector_shuffle(upper, square[row + bit], lower);
            square[row + bit] = vector_shuffle(upper, square[row + bit], lower + bit);
        }
    }
}

/* The first `count` lanes of `values`, and the later ones of `rest`. */
INLINE Vector vector_blend(Vector values, int count, Vector rest)
{
    VectorWords lanes = {0};
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++)
        lanes[lane] = lane;
    VectorWords kept = (VectorWords)(lanes < (uint32_t)count);
    return (Vector)(((VectorWords)values & kept) | ((VectorWords)rest & ~kept));
}

/* These two: lane by lane, and `b` where either is a NaN. */
INLINE Vector vector_greater(Vector a, Vector b)
{
#if defined(__AVX512F__)
    return _mm512_max_ps(a, b);
#else
    __typeof__(a > b) is_a = a > b;
    return (Vector)(((__typeof__(is_a))a & is_a) | ((__typeof__(is_a))b & ~is_a));
#endif
}

INLINE Vector vector_lesser(Vector a, Vector b)
{
#if defined(__AVX512F__)
    return _mm512_min_ps(a, b);
#else
    return -vector_greater(-a, -b);
#endif
}

/* These two: of all lanes. */
INLINE float vector_total(Vector values)
{
#if defined(__AVX512F__)
    return _mm512_reduce_add_ps(values);
#else
    float total = values[0];
    for (int i = 1; i < LANES; i++)
        total += values[i];
    return total;
#endif
}

INLINE float vector_greatest(Vector values)
{
#if defined(__AVX512F__)
    return _mm512_reduce_max_ps(values);
#else
    float greatest = values[0];
    for (int i = 1; i < LANES; i++)
        greatest = greatest > values[i] ? greatest : values[i];
    return greatest;
#endif
}

/* Stores to an aligned address without reading its line into the cache. Call vector_stream_end afterwards. */
INLINE void vector_stream(float *to, Vector value)
{
#if defined(__AVX512F__)
    _mm512_stream_ps(to, value);
#elif defined(__AVX2__)
    _mm256_stream_ps(to, value);
#elif defined(__x86_64__)
    _mm_stream_ps(to, value);
#else
    vector_store(to, value);
#endif
}

INLINE void vector_stream_end(void)
{
#ifdef __x86_64__
    _mm_sfence();
#endif
}

#endif
