/* Cases of filling, copying, and turning pixels into inputs. */
#include "trainer/selftest/cases.h"

static const Size image_sizes[] = {
    {.n = 2, .h = 5, .w = 7, .c = 3},   {.n = 2, .h = 8, .w = 8, .c = 3},
    {.n = 1, .h = 1, .w = 1, .c = 1},   {.n = 3, .h = 9, .w = 11, .c = 1},
    {.n = 2, .h = 7, .w = 9, .c = 2},   {.n = 2, .d = 3, .h = 4, .w = 5, .c = 3},
    {.n = 3, .h = 83, .w = 79, .c = 3}, {0},
};

static const float fill_values[] = {0, -0.3F, INFINITY};
static const double flawed_values[] = {1, NAN, INFINITY, -INFINITY};
enum { FILL_VALUES = COUNT_OF(fill_values), FLAWS = COUNT_OF(flawed_values), FLAW_PLACES = 3 };

/* What a conversion can get wrong: ties, and numbers too large or too small for fp16. */
static double content_hard_to_round(Random *random, const Size *size)
{
    static const double hard[] = {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 65519, 65520, 1e-6, -INFINITY, NAN};
    uint64_t pick = random_below(random, 4 * COUNT_OF(hard));
    return pick < COUNT_OF(hard) ? hard[pick] : content_smooth(random, size);
}

static bool choose_fill(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.value = fill_values[choice];
    return true;
}

static void arrange_when(const Call *call, Random *random, int choice)
{
    (void)random;
    if (tensor_present(&call->operands[COPY_WHEN]))
        element_set(&call->operands[COPY_WHEN], 0, choice);
}

/* One element decides the flag: the first, the last or any. */
static void arrange_flaw(const Call *call, Random *random, int choice)
{
    const Tensor *x = &call->operands[COPY_FINITE_X];
    int64_t count = tensor_count(x);
    const int64_t places[FLAW_PLACES] = {0, count - 1, (int64_t)random_below(random, (uint64_t)count)};
    element_set(x, places[choice / FLAWS], flawed_values[choice % FLAWS]);
}

/* clang-format off */
const Case elementwise_cases[] = {
    {CALL_FILL, activation_sizes, .choices = FILL_VALUES, .choose = choose_fill, .operands = {
        [FILL_Y] = {AS_T, "ndhwc", .against = AGAINST_NOTHING}}},

    {CALL_COPY, activation_sizes, .choices = 2, .arrange = arrange_when, .operands = {
        [COPY_X] = {AS_T_OR_F32, "ndhwc", content_hard_to_round},
        [COPY_WHEN] = {AS_F32, "1", .optional = true},
        [COPY_Y] = {AS_T_OR_F32, "ndhwc", .may_be = OPERAND(COPY_X), .against = AGAINST_NOTHING}}},

    {CALL_COPY_FINITE, activation_sizes, .choices = FLAWS * FLAW_PLACES, .arrange = arrange_flaw, .operands = {
        [COPY_FINITE_X] = {AS_F32, "ndhwc"},
        [COPY_FINITE_Y] = {AS_F32, "ndhwc", .may_be = OPERAND(COPY_FINITE_X), .against = AGAINST_NOTHING},
        [COPY_FINITE_FLAG] = {AS_F32, "1", .against = AGAINST_NOTHING}}},

    {CALL_NORMALIZE_INPUT, image_sizes, .params.normalize = {{0.48F, 0.45F, 0.4F}, {0.23F, 0.2F, 0.26F}}, .operands = {
        [NORMALIZE_X] = {AS_U8, "ndhwc", content_byte},
        [NORMALIZE_SHIFT] = {AS_F32, "nc", .optional = true},
        [NORMALIZE_Y] = {AS_T, "ndhwc"}}},
    {0},
};
/* clang-format on */
