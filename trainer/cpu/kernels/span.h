/* Short runs of a tensor's elements as fp32, which is how one kernel serves every precision.
 *
 * An fp32 tensor is used where it lies. A 16-bit one passes through a buffer that stays in the L1 cache. */
#ifndef TRAINER_CPU_KERNELS_SPAN_H
#define TRAINER_CPU_KERNELS_SPAN_H

#include "trainer/calls/calls.h"
#include "trainer/cpu/kernels/convert.h"
#include "trainer/cpu/parallel.h"

enum { SPAN_CAPACITY = 512 };

typedef struct {
    int64_t offset;
    int count;
} Span;

typedef struct {
    _Alignas(CACHE_LINE_BYTES) float values[SPAN_CAPACITY];
} SpanBuffer;

/* Declares `i` and runs the statement after it on vectors of elements. An output may be one of the inputs. */
#define FOR_EACH(i, count) _Pragma("omp simd") for (int i = 0; i < (count); i++) /* NOLINT(*-parentheses) */

/* The longest span from `offset` on that stays below `end`. */
INLINE Span span_between(int64_t offset, int64_t end)
{
    return (Span){offset, (int)lesser(SPAN_CAPACITY, end - offset)};
}

/* Declares `part`, which covers `length` elements span by span, counting from 0. */
#define FOR_PARTS(part, length)                                                             \
    for (Span part = span_between(0, length); (part).count > 0; /* NOLINT(*-parentheses) */ \
         (part) = span_between((part).offset + (part).count, length))

/* Calls an INLINE function with a constant as its first argument, so that its loops hold no branch. */
#define WITH_ACTIVATION(activation, function, ...)     \
    do {                                               \
        switch (activation) {                          \
        case ACTIVATION_RELU:                          \
            function(ACTIVATION_RELU, __VA_ARGS__);    \
            break;                                     \
        case ACTIVATION_RELU6:                         \
            function(ACTIVATION_RELU6, __VA_ARGS__);   \
            break;                                     \
        case ACTIVATION_SIGMOID:                       \
            function(ACTIVATION_SIGMOID, __VA_ARGS__); \
            break;                                     \
        case ACTIVATION_SILU:                          \
            function(ACTIVATION_SILU, __VA_ARGS__);    \
            break;                                     \
        default:                                       \
            function(ACTIVATION_NONE, __VA_ARGS__);    \
        }                                              \
    } while (0)

void span_widen(const Tensor *tensor, Span span, float *values);
void span_narrow(const Tensor *tensor, Span span, const float *values);

/* The span's values; NULL if the tensor is absent. */
INLINE const float *span_read(const Tensor *tensor, Span span, SpanBuffer *buffer)
{
    if (tensor->type == DTYPE_F32)
        return (const float *)tensor->data + span.offset;
    if (!tensor_present(tensor))
        return NULL;
    span_widen(tensor, span, buffer->values);
    return buffer->values;
}

/* Where to compute the values for span_write. The tensor may be absent. */
INLINE float *span_target(const Tensor *tensor, Span span, SpanBuffer *buffer)
{
    return tensor->type == DTYPE_F32 ? (float *)tensor->data + span.offset : buffer->values;
}

INLINE void span_write(const Tensor *tensor, Span span, const float *values)
{
    if (tensor->type == DTYPE_F32) {
        if (values != (float *)tensor->data + span.offset)
            memcpy((float *)tensor->data + span.offset, values, (size_t)span.count * sizeof(float));
    } else if (tensor_present(tensor)) {
        span_narrow(tensor, span, values);
    }
}

/* Writes activation(values + residual?), and spoils the values. The residual may be the tensor itself. */
void span_finish(const Tensor *tensor, Span span, float *values, const Tensor *residual,
                 Activation activation);

typedef void SpanFunction(const void *context, Span span);

/* Covers `count` elements with spans, on all threads if there are many. */
void span_for_all(int64_t count, SpanFunction *function, const void *context);

/* totals = the sum, in order, of `rows` > 0 runs of `count` values that lie `stride` apart. */
void sum_rows(const float *values, int64_t rows, int64_t stride, int count, float *totals);

/* The same for `parts` whole arrays that lie one after another, on all threads. */
void sum_parts(const float *values, int64_t parts, int64_t count, float *totals);

/* to = from, converted. */
void tensor_convert(const Tensor *from, const Tensor *to);

#endif
