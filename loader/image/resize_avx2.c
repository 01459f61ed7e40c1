/* The resize's inner loops in AVX2. Both pair up the pixels of two taps, so that one multiply-add of 16-bit
 * lanes applies both weights. */
#include "loader/image/resize_kernels.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <string.h>
#include <sys/param.h>

#define AVX2 __attribute__((target("avx2")))

enum { VECTOR_BYTES = 32, ROWS_AHEAD = 4, NONE = -1 /* in a shuffle: a zero byte */ };

AVX2 static inline __m256i weight_pair(const int16_t *weights)
{
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return _mm256_set1_epi32(pair);
}

AVX2 static inline __m256i accumulate(__m256i sum, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, weights));
}

AVX2 static inline __m256i sums_to_bytes(const __m256i sums[4])
{
    return _mm256_packus_epi16(
        _mm256_packs_epi32(_mm256_srai_epi32(sums[0], RESIZE_BITS), _mm256_srai_epi32(sums[1], RESIZE_BITS)),
        _mm256_packs_epi32(_mm256_srai_epi32(sums[2], RESIZE_BITS), _mm256_srai_epi32(sums[3], RESIZE_BITS)));
}

/* 32 bytes of an output row, from the `count` rows that start at `top`. */
AVX2 static inline __m256i blend_rows(const uint8_t *top, size_t stride, const int16_t *weights, int count)
{
    const __m256i zero = _mm256_setzero_si256();
    const __m256i half = _mm256_set1_epi32(RESIZE_HALF);
    __m256i sums[4] = {half, half, half, half};
    for (int tap = 0; tap < count; tap += 2) {
        const uint8_t *row = top + (size_t)tap * stride;
        __m256i upper = _mm256_loadu_si256((const __m256i *)row);
        __m256i lower = _mm256_loadu_si256((const __m256i *)(tap + 1 < count ? row + stride : row));
        __m256i left = _mm256_unpacklo_epi8(upper, lower);
        __m256i right = _mm256_unpackhi_epi8(upper, lower);
        __m256i pair = weight_pair(weights + tap);
        sums[0] = accumulate(sums[0], _mm256_unpacklo_epi8(left, zero), pair);
        sums[1] = accumulate(sums[1], _mm256_unpackhi_epi8(left, zero), pair);
        sums[2] = accumulate(sums[2], _mm256_unpacklo_epi8(right, zero), pair);
        sums[3] = accumulate(sums[3], _mm256_unpackhi_epi8(right, zero), pair);
    }
    return sums_to_bytes(sums);
}

AVX2 static void down(const Filter *filter, int y, Image source, uint8_t *out)
{
    size_t bytes = (size_t)source.width * IMAGE_CHANNELS;
    if (bytes < VECTOR_BYTES) {
        resize_portable_kernels.down(filter, y, source, out);
        return;
    }
    const uint8_t *top = image_at(source, 0, filter->firsts[y]);
    const int16_t *weights = filter->weights + (size_t)y * (size_t)filter->taps;
    int count = filter->counts[y];
    /* The last vector overlaps the one before it, so that nothing past the source's row is read. */
    size_t last = bytes - VECTOR_BYTES;
    /* A cached image comes from main memory, in rows too short for the processor to see what is next. */
    const uint8_t *ahead =
        image_at(source, 0, MIN(filter->firsts[y] + count + ROWS_AHEAD, source.height - 1));
    const uint8_t *before = ahead - (source.height > 1 ? source.stride : 0);
    for (size_t at = 0; at < last; at += VECTOR_BYTES) {
        __builtin_prefetch(before + at);
        __builtin_prefetch(ahead + at);
        _mm256_storeu_si256((__m256i *)(out + at), blend_rows(top + at, source.stride, weights, count));
    }
    _mm256_storeu_si256((__m256i *)(out + last), blend_rows(top + last, source.stride, weights, count));
}

/* The sums of R, G and B for one output pixel, with one row in each half of the vector. */
AVX2 static inline __m256i blend_pixels(const uint8_t *upper, const uint8_t *lower, const int16_t *weights,
                                        int taps)
{
    const __m256i first_two = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, NONE, 3, NONE, 1, NONE, 4, NONE, 2, NONE, 5, NONE, NONE, NONE, NONE, NONE));
    const __m256i next_two = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(6, NONE, 9, NONE, 7, NONE, 10, NONE, 8, NONE, 11, NONE, NONE, NONE, NONE, NONE));
    __m256i sum = _mm256_set1_epi32(RESIZE_HALF);
    for (int tap = 0; tap < taps; tap += RESIZE_GROUP) {
        size_t at = (size_t)tap * IMAGE_CHANNELS;
        __m256i pixels = _mm256_loadu2_m128i((const __m128i *)(lower + at), (const __m128i *)(upper + at));
        sum = accumulate(sum, _mm256_shuffle_epi8(pixels, first_two), weight_pair(weights + tap));
        sum = accumulate(sum, _mm256_shuffle_epi8(pixels, next_two), weight_pair(weights + tap + 2));
    }
    return sum;
}

AVX2 static inline __attribute__((always_inline)) void
across_taps(Filter filter, int taps, uint8_t *const in[2], uint8_t *const out[2])
{
    const __m256i drop_fourths = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, NONE, NONE, NONE, NONE));
    const uint8_t *upper = in[0];
    const uint8_t *lower = in[1];
    for (size_t x = 0; x < (size_t)filter.outputs; x += RESIZE_GROUP) {
        __m256i sums[RESIZE_GROUP];
#pragma GCC unroll 4
        for (size_t i = 0; i < RESIZE_GROUP; i++) {
            size_t at = (size_t)filter.firsts[x + i] * IMAGE_CHANNELS;
            sums[i] = blend_pixels(upper + at, lower + at, filter.weights + (x + i) * (size_t)taps, taps);
        }
        _mm256_storeu2_m128i((__m128i *)(out[1] + x * IMAGE_CHANNELS),
                             (__m128i *)(out[0] + x * IMAGE_CHANNELS),
                             _mm256_shuffle_epi8(sums_to_bytes(sums), drop_fourths));
    }
}

/* Shrinking by up to two, the usual case, takes one group of taps or if it is bicubic two. Those get copies
 * with no inner loop. */
AVX2 static void across(const Filter *filter, uint8_t *const in[2], uint8_t *const out[2])
{
    if (filter->taps == RESIZE_GROUP)
        across_taps(*filter, RESIZE_GROUP, in, out);
    else if (filter->taps == 2 * RESIZE_GROUP)
        across_taps(*filter, 2 * RESIZE_GROUP, in, out);
    else
        across_taps(*filter, filter->taps, in, out);
}

const ResizeKernels *resize_avx2_kernels(void)
{
    static const ResizeKernels kernels = {down, across};
    return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}

#else

const ResizeKernels *resize_avx2_kernels(void)
{
    return NULL;
}

#endif
