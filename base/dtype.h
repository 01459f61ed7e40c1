/* Element types and shapes, and conversion between fp32 and the two 16-bit floats. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/portable.h"

typedef enum {
    DTYPE_NONE,
    DTYPE_F32,
    DTYPE_BF16,
    DTYPE_F16,
    DTYPE_F64,
    DTYPE_U8,
    DTYPE_I32,
    DTYPE_I64,
} DType;

enum { SHAPE_MAX_RANK = 8 };

/* Row-major and dense: the last axis varies fastest. Rank 0 is a scalar. */
typedef struct {
    int32_t rank;
    int64_t dims[SHAPE_MAX_RANK];
} Shape;

/* SHAPE(2, 3) is a 2 x 3 shape. */
#define SHAPE(...) \
    ((Shape){.rank = (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), .dims = {__VA_ARGS__}})

PORTABLE size_t dtype_bytes(DType type)
{
    switch (type) {
    case DTYPE_F64:
    case DTYPE_I64:
        return 8;
    case DTYPE_F32:
    case DTYPE_I32:
        return 4;
    case DTYPE_BF16:
    case DTYPE_F16:
        return 2;
    case DTYPE_U8:
        return 1;
    default:
        return 0;
    }
}

/* As users write it: "fp32", "bf16". */
static inline const char *dtype_name(DType type)
{
    static const char *const names[] = {"none", "fp32", "bf16", "fp16", "fp64", "u8", "i32", "i64"};
    return names[type];
}

static inline int64_t shape_count(Shape shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count;
}

static inline bool shape_equal(Shape a, Shape b)
{
    return a.rank == b.rank && memcmp(a.dims, b.dims, (size_t)a.rank * sizeof a.dims[0]) == 0;
}

PORTABLE uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PORTABLE float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

PORTABLE float float_from_bf16(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest, ties to even; a NaN stays a NaN. */
PORTABLE uint16_t float_to_bf16(float value)
{
    uint32_t bits = float_bits(value);
    uint32_t rounded = (bits + 0x7fffU + ((bits >> 16) & 1)) >> 16;
    return (uint16_t)((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded);
}

PORTABLE float float_from_f16(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000U) << 16;
    uint32_t rest = bits & 0x7fffU;
    if (rest >= 0x7c00U) /* infinity or NaN */
        return float_from_bits(sign | 0x7f800000U | rest << 13);
    if (rest < 0x0400U) /* subnormal: a multiple of 2^-24 */
        return float_from_bits(sign | float_bits((float)rest / 16777216.0F));
    return float_from_bits(sign | ((rest << 13) + ((127U - 15U) << 23)));
}

/* Rounds to nearest, ties to even; what is too large becomes infinity. */
PORTABLE uint16_t float_to_f16(float value)
{
    uint32_t sign = (float_bits(value) >> 16) & 0x8000U;
    uint32_t rest = float_bits(value) & 0x7fffffffU;
    if (rest >= float_bits(65536.0F))
        return (uint16_t)(sign | (rest > 0x7f800000U ? 0x7e00U : 0x7c00U));
    /* Below 2^-14, adding 0.5 makes the hardware round to a multiple of 2^-24. */
    if (rest < (127U - 14U) << 23)
        return (uint16_t)(sign | (float_bits(float_from_bits(rest) + 0.5F) - float_bits(0.5F)));
    return (uint16_t)(sign | (rest - ((127U - 15U) << 23) + 0xfffU + ((rest >> 13) & 1)) >> 13);
}

#endif
