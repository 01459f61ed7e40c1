/* Vectors of fp32 to and from arrays of any floating type. They round as base/dtype.h does, but that the
 * processor's own conversion to bf16 takes subnormal numbers for zero. */
#ifndef TRAINER_CPU_KERNELS_CONVERT_H
#define TRAINER_CPU_KERNELS_CONVERT_H

#include "base/dtype.h"
#include "trainer/cpu/kernels/vector.h"

#ifdef __AVX512BF16__
enum { HAS_BF16 = true };
#else
enum { HAS_BF16 = false };
#endif

/* Runs the statement for each vector of `length` elements, with `i` at its first and `count` in it. For all
 * but a short last one, that is a constant. */
#define FOR_VECTORS(i, count, length, ...)                                                                 \
    do {                                                                                                   \
        int64_t i = 0;                                                         /* NOLINT(*-parentheses) */ \
        for (const int count = LANES; (i) + LANES <= (length); (i) += LANES) { /* NOLINT(*-parentheses) */ \
            __VA_ARGS__;                                                                                   \
        }                                                                                                  \
        if ((i) < (length)) {                                                                              \
            const int count = (int)((length) - (i)); /* NOLINT(*-parentheses) */                           \
            __VA_ARGS__;                                                                                   \
        }                                                                                                  \
    } while (0)

/* Calls an INLINE function with a floating type as a constant first argument. */
#define WITH_TYPE(type, function, ...)         \
    do {                                       \
        if ((type) == DTYPE_F32)               \
            function(DTYPE_F32, __VA_ARGS__);  \
        else if ((type) == DTYPE_BF16)         \
            function(DTYPE_BF16, __VA_ARGS__); \
        else                                   \
            function(DTYPE_F16, __VA_ARGS__);  \
    } while (0)

typedef uint16_t VectorHalves __attribute__((vector_size(sizeof(Vector) / 2)));

INLINE bool is_always(bool condition)
{
    return __builtin_constant_p(condition) && condition;
}

/* ---- Bits as they are. A count is from 0 to LANES, and the lanes beyond it are read as 0. ---- */

#ifdef __AVX512F__
INLINE __mmask32 first_lanes(int count)
{
    return (__mmask32)((UINT64_C(1) << count) - 1);
}

INLINE Vector floats_load(const float *from, int count)
{
    return is_always(count == LANES) ? vector_load(from)
                                     : (Vector)_mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void floats_store(float *to, int count, Vector values)
{
    if (is_always(count == LANES))
        vector_store(to, values);
    else
        _mm512_mask_storeu_ps(to, first_lanes(count), values);
}

INLINE VectorHalves halves_load(const uint16_t *from, int count)
{
    return (VectorHalves)(is_always(count == LANES) ? _mm256_loadu_si256((const void *)from)
                                                    : _mm256_maskz_loadu_epi16(first_lanes(count), from));
}

INLINE void halves_store(uint16_t *to, int count, VectorHalves halves)
{
    if (is_always(count == LANES))
        _mm256_storeu_si256((void *)to, (__m256i)halves);
    else
        _mm256_mask_storeu_epi16(to, first_lanes(count), (__m256i)halves);
}
#else
/* Out of line, as they are rare and would crowd the loops. */
Vector vector_from_bytes(const void *from, int bytes);
void vector_to_bytes(void *to, int bytes, Vector values);

INLINE Vector floats_load(const float *from, int count)
{
    return count == LANES ? vector_load(from) : vector_from_bytes(from, count * (int)sizeof *from);
}

INLINE void floats_store(float *to, int count, Vector values)
{
    if (count == LANES)
        vector_store(to, values);
    else
        vector_to_bytes(to, count * (int)sizeof *to, values);
}

INLINE VectorHalves halves_load(const uint16_t *from, int count)
{
    VectorHalves halves;
    if (count == LANES) {
        memcpy(&halves, from, sizeof halves);
    } else {
        Vector few = vector_from_bytes(from, count * (int)sizeof *from);
        memcpy(&halves, &few, sizeof halves);
    }
    return halves;
}

INLINE void halves_store(uint16_t *to, int count, VectorHalves halves)
{
    if (count == LANES) {
        memcpy(to, &halves, sizeof halves);
    } else {
        Vector few = {0};
        memcpy(&few, &halves, sizeof halves);
        vector_to_bytes(to, count * (int)sizeof *to, few);
    }
}
#endif

/* ---- Conversions ---- */

INLINE VectorWords words_from_halves(VectorHalves halves)
{
#if defined(__AVX512F__)
    return (VectorWords)_mm512_cvtepu16_epi32((__m256i)halves);
#elif defined(__AVX2__)
    return (VectorWords)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, VectorWords);
#endif
}

/* In the low half of each word. */
INLINE VectorWords rounded_to_bf16(Vector values)
{
    VectorWords bits = (VectorWords)values;
    VectorWords rounded = (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
    VectorWords is_nan = (VectorWords)((bits & 0x7fffffffU) > 0x7f800000U);
    return (rounded & ~is_nan) | (0x7fc0U & is_nan);
}

INLINE Vector vector_widen(DType type, VectorHalves halves)
{
    if (type == DTYPE_BF16)
        return (Vector)(words_from_halves(halves) << 16);
#if defined(__AVX512F__)
    return _mm512_cvtph_ps((__m256i)halves);
#elif defined(__F16C__)
    return _mm256_cvtph_ps((__m128i)halves);
#else
    Vector values = {0};
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = float_from_f16(halves[lane]);
    return values;
#endif
}

INLINE VectorHalves vector_narrow(DType type, Vector values)
{
    if (type == DTYPE_BF16) {
#ifdef __AVX512BF16__
        return (VectorHalves)_mm512_cvtneps_pbh(values);
#else
        return __builtin_convertvector(rounded_to_bf16(values), VectorHalves);
#endif
    }
#if defined(__AVX512F__)
    return (VectorHalves)_mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__)
    return (VectorHalves)_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#else
    VectorHalves halves = {0};
    for (int lane = 0; lane < LANES; lane++)
        halves[lane] = float_to_f16(values[lane]);
    return halves;
#endif
}

/* These two: `count` elements of an array, from element `at` on. */
INLINE Vector vector_read(DType type, const void *array, int64_t at, int count)
{
    return type == DTYPE_F32 ? floats_load((const float *)array + at, count)
                             : vector_widen(type, halves_load((const uint16_t *)array + at, count));
}

INLINE void vector_write(DType type, void *array, int64_t at, int count, Vector values)
{
    if (type == DTYPE_F32)
        floats_store((float *)array + at, count, values);
    else
        halves_store((uint16_t *)array + at, count, vector_narrow(type, values));
}

/* These two: a byte for each lane. */
INLINE VectorWords bytes_load(const uint8_t *from, int count)
{
#ifdef __AVX512F__
    return (VectorWords)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), from));
#else
#ifdef __AVX2__
    if (count == LANES)
        return (VectorWords)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#endif
    VectorWords words = {0};
    for (int lane = 0; lane < count; lane++)
        words[lane] = from[lane];
    return words;
#endif
}

INLINE void bytes_store(uint8_t *to, int count, VectorWords words)
{
#ifdef __AVX512F__
    _mm_mask_storeu_epi8(to, first_lanes(count), _mm512_cvtepi32_epi8((__m512i)words));
#else
    for (int lane = 0; lane < count; lane++)
        to[lane] = (uint8_t)words[lane];
#endif
}

/* ---- Vectors of pairs: each lane has two numbers in bf16, the first in its low half ---- */

INLINE Vector pairs_first(Vector pairs)
{
    return (Vector)((VectorWords)pairs << 16);
}

INLINE Vector pairs_second(Vector pairs)
{
    return (Vector)((VectorWords)pairs & 0xffff0000U);
}

/* Of the neighbours in two vectors laid end to end. */
INLINE Vector pairs_along(Vector earlier, Vector later)
{
#ifdef __AVX512BF16__
    return (Vector)_mm512_cvtne2ps_pbh(later, earlier);
#else
    VectorHalves halves[] = {vector_narrow(DTYPE_BF16, earlier), vector_narrow(DTYPE_BF16, later)};
    Vector pairs;
    memcpy(&pairs, halves, sizeof pairs);
    return pairs;
#endif
}

/* Of the same lanes of two vectors. */
INLINE Vector pairs_across(Vector first, Vector second)
{
#ifdef __AVX512BF16__
    VectorWords riffle = {0};
    FOR_UNROLLED (uint32_t lane = 0; lane < LANES; lane++)
        riffle[lane] = lane | (LANES + lane) << 16;
    return (Vector)_mm512_permutexvar_epi16((__m512i)riffle, (__m512i)pairs_along(first, second));
#else
    return (Vector)(rounded_to_bf16(first) | rounded_to_bf16(second) << 16);
#endif
}

/* The same of two vectors that hold 2 * LANES numbers in bf16 each, which makes two vectors of pairs. */
INLINE void pairs_riffle(Vector first, Vector second, Vector pairs[2])
{
#ifdef __AVX512F__
    FOR_UNROLLED (int half = 0; half < 2; half++) {
        VectorWords riffle = {0};
        FOR_UNROLLED (uint32_t lane = 0; lane < LANES; lane++)
            riffle[lane] = (half * LANES + lane) * 0x10001U + (2 * LANES << 16);
        pairs[half] = (Vector)_mm512_permutex2var_epi16((__m512i)first, (__m512i)riffle, (__m512i)second);
    }
#else
    VectorHalves halves[2][2];
    memcpy(halves, (Vector[]){first, second}, sizeof halves);
    for (int half = 0; half < 2; half++)
        pairs[half] = (Vector)(words_from_halves(halves[0][half]) | words_from_halves(halves[1][half]) << 16);
#endif
}

/* These two move up to 2 * LANES numbers in bf16. */
INLINE Vector pairs_load(const uint16_t *from, int count)
{
#ifdef __AVX512F__
    if (!is_always(count == 2 * LANES))
        return (Vector)_mm512_maskz_loadu_epi16(first_lanes(count), from);
#else
    if (count < 2 * LANES)
        return vector_from_bytes(from, count * (int)sizeof *from);
#endif
    Vector pairs;
    memcpy(&pairs, from, sizeof pairs);
    return pairs;
}

INLINE void pairs_store(uint16_t *to, int count, Vector pairs)
{
#ifdef __AVX512F__
    if (!is_always(count == 2 * LANES)) {
        _mm512_mask_storeu_epi16(to, first_lanes(count), (__m512i)pairs);
        return;
    }
#else
    if (count < 2 * LANES) {
        vector_to_bytes(to, count * (int)sizeof *to, pairs);
        return;
    }
#endif
    memcpy(to, &pairs, sizeof pairs);
}

#endif
