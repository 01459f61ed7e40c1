/* The lists of cases, and the sizes and contents that several of them share. */
#include "trainer/selftest/cases.h"

#define DECLARED(file) extern const Case file##_cases[];
#define LISTED(file) file##_cases,
FOR_CASE_FILES(DECLARED)
const Case *const case_lists[] = {FOR_CASE_FILES(LISTED) NULL};

const Size activation_sizes[] = {
    {.n = 3, .h = 3, .w = 5, .c = 19},
    {.n = 2, .h = 5, .w = 3, .c = 32},
    {.n = 1, .c = 1},
    {.n = 5, .c = 3},
    {.n = 1, .h = 1, .w = 1, .c = 8},
    {.n = 2, .h = 31, .w = 33, .c = 1},
    {.n = 2, .d = 3, .h = 4, .w = 5, .c = 24},
    {.n = 3, .h = 2, .w = 2, .c = 1031},
    {.n = 2, .h = 3, .w = 1, .c = 2056},
    {.n = 3, .h = 37, .w = 41, .c = 7},
    {.n = 5, .h = 15, .w = 13, .c = 72},
    {0},
};

const Size small_sizes[] = {{.n = 3, .h = 3, .w = 5, .c = 19}, {.n = 2, .h = 5, .w = 3, .c = 32}, {0}};

double element_get(const Tensor *tensor, int64_t index)
{
    switch (tensor->type) {
    case DTYPE_F32:
        return ((const float *)tensor->data)[index];
    case DTYPE_BF16:
        return float_from_bf16(((const uint16_t *)tensor->data)[index]);
    case DTYPE_F16:
        return float_from_f16(((const uint16_t *)tensor->data)[index]);
    case DTYPE_U8:
        return ((const uint8_t *)tensor->data)[index];
    case DTYPE_I32:
        return ((const int32_t *)tensor->data)[index];
    case DTYPE_I64:
        return (double)((const int64_t *)tensor->data)[index];
    default:
        return ((const double *)tensor->data)[index];
    }
}

void element_set(const Tensor *tensor, int64_t index, double value)
{
    switch (tensor->type) {
    case DTYPE_F32:
        ((float *)tensor->data)[index] = (float)value;
        break;
    case DTYPE_BF16:
        ((uint16_t *)tensor->data)[index] = float_to_bf16((float)value);
        break;
    case DTYPE_F16:
        ((uint16_t *)tensor->data)[index] = float_to_f16((float)value);
        break;
    case DTYPE_U8:
        ((uint8_t *)tensor->data)[index] = (uint8_t)value;
        break;
    case DTYPE_I32:
        ((int32_t *)tensor->data)[index] = (int32_t)value;
        break;
    case DTYPE_I64:
        ((int64_t *)tensor->data)[index] = (int64_t)value;
        break;
    default:
        ((double *)tensor->data)[index] = value;
    }
}

double element_rounded(double value, DType type)
{
    if (type == DTYPE_BF16)
        return float_from_bf16(float_to_bf16((float)value));
    return type == DTYPE_F16 ? float_from_f16(float_to_f16((float)value)) : (float)value;
}

double content_smooth(Random *random, const Size *size)
{
    (void)size;
    return random_uniform(random, -sqrt(3), sqrt(3));
}

double content_positive(Random *random, const Size *size)
{
    (void)size;
    return random_uniform(random, 0.5, 1.5);
}

double content_grid(Random *random, const Size *size)
{
    (void)size;
    return ((double)random_below(random, 65) - 32) / 4;
}

double content_extreme(Random *random, const Size *size)
{
    (void)size;
    return random_uniform(random, -120, 120);
}

double content_some_nan(Random *random, const Size *size)
{
    return random_below(random, 16) == 0 ? NAN : content_grid(random, size);
}

double content_byte(Random *random, const Size *size)
{
    (void)size;
    return (double)random_below(random, UINT8_MAX + 1);
}

double content_count(Random *random, const Size *size)
{
    (void)size;
    return (double)random_below(random, 100);
}

double content_key(Random *random, const Size *size)
{
    (void)size;
    return random_uniform(random, -0x1p62, 0x1p62);
}

void arrange_activated(const Tensor *y, Activation activation)
{
    for (int64_t i = 0; tensor_present(y) && i < tensor_count(y); i++) {
        double value = element_get(y, i);
        if (activation == ACTIVATION_RELU || activation == ACTIVATION_RELU6)
            value = fmax(value, 0);
        if (activation == ACTIVATION_RELU6)
            value = fmin(value, 6);
        if (activation == ACTIVATION_SIGMOID)
            value = value / 16 + 0.5;
        element_set(y, i, value);
    }
}
