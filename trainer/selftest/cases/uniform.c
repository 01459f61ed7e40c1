/* Cases of the uniform draws. */
#include "trainer/selftest/cases.h"

static void reference(const Call *call, double *const v[])
{
    const Tensor *keys = &call->operands[UNIFORM_KEYS];
    int64_t sample_size = tensor_count(&call->operands[UNIFORM_Y]) / tensor_count(keys);
    for (int64_t n = 0; n < tensor_count(keys); n++) {
        Random draws = {.key = random_at(((const uint64_t *)keys->data)[n], call->params.salt)};
        for (int64_t i = 0; i < sample_size; i++)
            v[UNIFORM_Y][n * sample_size + i] = random_unit(random_next(&draws));
    }
}

/* clang-format off */
const Case uniform_cases[] = {
    {CALL_UNIFORM, activation_sizes, .params.salt = 0x80000003U, .reference = reference, .operands = {
        [UNIFORM_KEYS] = {AS_I64, "n", content_key},
        [UNIFORM_Y] = {AS_F32, "ndhwc", .against = AGAINST_NOTHING}}},
    {0},
};
/* clang-format on */
