/* Cases of the softmax. */
#include "trainer/selftest/cases.h"

static const Size row_sizes[] = {
    {.n = 3, .c = 7},    {.n = 4, .c = 32},
    {.n = 1, .c = 1},    {.n = 2, .h = 3, .w = 65, .c = 65},
    {.n = 5, .c = 1370}, {0},
};

static void reference(const Call *call, double *const v[])
{
    int64_t columns = tensor_channels(&call->operands[SOFTMAX_X]);
    for (int64_t first = 0; first < tensor_count(&call->operands[SOFTMAX_X]); first += columns) {
        double total = 0;
        for (int64_t i = first; i < first + columns; i++)
            total += exp(v[SOFTMAX_X][i]);
        for (int64_t i = first; i < first + columns; i++)
            v[SOFTMAX_Y][i] = exp(v[SOFTMAX_X][i]) / total;
    }
}

/* clang-format off */
const Case softmax_cases[] = {
    {CALL_SOFTMAX, row_sizes, .reference = reference, .operands = {
        [SOFTMAX_X] = {AS_T, "nhwc"},
        [SOFTMAX_Y] = {AS_T, "nhwc", .against = AGAINST_ROW}}},

    {CALL_SOFTMAX, row_sizes, .operands = {
        [SOFTMAX_X] = {AS_T, "nhwc", content_extreme},
        [SOFTMAX_Y] = {AS_T, "nhwc", .against = AGAINST_ROW}}},
    {0},
};
/* clang-format on */
