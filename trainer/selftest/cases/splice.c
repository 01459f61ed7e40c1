/* Cases of joining, cutting and padding along the channels. */
#include "trainer/selftest/cases.h"

/* Parts have c or k channels. */
static const Size splice_sizes[] = {
    {.n = 3, .h = 3, .w = 5, .c = 7, .k = 2},
    {.n = 2, .h = 5, .w = 3, .c = 32, .k = 8},
    {.n = 1, .c = 1, .k = 1},
    {.n = 2, .d = 2, .h = 3, .w = 3, .c = 16, .k = 3},
    {.n = 2, .h = 23, .w = 19, .c = 40, .k = 24},
    {0},
};

enum { JOIN, CUT, PAD, CUT_ONE, SPLICE_CHOICES };

static bool choose_channels(Call *call, const Size *size, int choice)
{
    int64_t joined = 0;
    for (int part = 0; part < SPLICE_PARTS; part++)
        joined += tensor_present(&call->operands[part]) ? tensor_channels(&call->operands[part]) : 0;
    const int firsts[] = {[JOIN] = 0, [CUT] = size->k, [PAD] = -size->k, [CUT_ONE] = size->c - 1};
    const int64_t counts[] = {[JOIN] = joined, [CUT] = size->c, [PAD] = joined + 3L * size->k, [CUT_ONE] = 1};
    Shape *shape = &call->operands[SPLICE_Y].shape;
    shape->dims[shape->rank - 1] = counts[choice];
    call->params.first_channel = firsts[choice];
    return true;
}

/* clang-format off */
const Case splice_cases[] = {
    {CALL_SPLICE, splice_sizes, .choices = SPLICE_CHOICES, .choose = choose_channels, .operands = {
        [SPLICE_X] = {AS_T, "ndhwc", content_some_nan},
        [SPLICE_X + 1] = {AS_T, "ndhwk", .optional = true},
        [SPLICE_X + 2] = {AS_T, "ndhwc", .optional = true},
        [SPLICE_X + 3] = {AS_T, "ndhwk", .optional = true},
        [SPLICE_Y] = {AS_T, "ndhwc", .against = AGAINST_NOTHING}}},
    {0},
};
/* clang-format on */
